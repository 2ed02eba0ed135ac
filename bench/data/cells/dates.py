"""Parse dates, times of day and durations as seconds. Dates count from the Unix epoch, in UTC."""

import datetime
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backends.protocol import Array

SECONDS_PER_DAY = 86_400
DEFAULT_FIRST_YEAR = 1940  # 39 is 2039: birth dates are more common than dates far in the future
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_TIME = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))? ?(?P<meridiem>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<zone_sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH})(?:st|nd|rd|th)?(?P<separator>[-/. ]) ?"
    rf"(?P<b>\d\d?|{_MONTH})(?:st|nd|rd|th)?[-/., ] ?(?P<c>\d{{4}}|\d\d?)(?:(?:t|,? +){_TIME})?"
)
_DATETIME = re.compile(f"{_DATE}|\\d{{4}}-[01]\\d|\\d\\d?:\\d\\d(?::\\d\\d)?", re.IGNORECASE)


def is_datetime(cell: str) -> bool:
    return bool(_DATETIME.fullmatch(cell))


def parse_iso_dates(cells: pa.ChunkedArray) -> Array | None:
    """Return `cells` as epoch seconds, or `None` unless all are ISO 8601. This is the fast path."""
    for zone in (None, "UTC"):
        timestamp_type = pa.timestamp("us", zone)
        try:
            cells[:64].cast(timestamp_type)  # a failing cast is slow, so try a prefix first
            return cells.cast(timestamp_type).cast(pa.int64()).to_numpy() / 1e6
        except pa.ArrowInvalid:
            continue
    return None


def is_in_serial_date_range(values: Array, first_year: int, last_year: int) -> bool:
    """Return whether all `values`, as spreadsheet serial dates, lie in the given years."""
    years = 1900 + np.array([np.fmin.reduce(values), np.fmax.reduce(values)]) / 365.25
    return bool(first_year <= years[0] and years[1] < last_year + 1)


def infer_alternative_first_year(seconds: Array) -> int | None:
    """Return a more plausible `--first-year` for dates with two-digit years, or `None`.

    A first year is more plausible if it narrows the range or avoids dates far in the future.
    """
    years = np.unique(seconds.astype("datetime64[s]").astype("datetime64[Y]").view(np.int64)) + 1970
    year_steps = np.diff(years)
    if not len(year_steps) or year_steps.max() < years[0] + 100 - years[-1]:
        is_far_future = (
            len(years) and years[0] >= 2000 and years[-1] > datetime.date.today().year + 5
        )
        return int(years[0]) - 100 if is_far_future else None
    return int(years[year_steps.argmax() + 1]) - 100


def contains_durations(strings: pa.Array, clock: str | None) -> bool:
    """Return whether any of `strings` is a duration that cannot be a time of day.

    With at most 12 distinct strings, `70:30` does not count: it is more likely a ratio.
    """
    over_24_hours = r"^(2[5-9]|[3-9]\d|\d{3,}):\d\d" + (":" if len(strings) <= 12 else "")
    pattern = rf"\d days?,? \+?\d+:|^\d+:\d\d\.\d+$|{over_24_hours}"
    return _has_regex_match(strings, r"^\d+:\d\d(:\d\d)?$" if clock == "duration" else pattern)


def is_time_or_duration_ambiguous(strings: pa.Array) -> bool:
    """Return whether `19:33` could be MM:SS, as it is mixed with H:MM:SS under ten hours."""
    has_both_formats = _has_regex_match(strings, r"^\d+:\d\d$") and _has_regex_match(
        strings, r"^0?\d:\d\d:\d\d$"
    )
    return has_both_formats and not _has_regex_match(strings, r"^[12]\d:\d\d:")


def _has_regex_match(strings: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(strings, pattern)).as_py())


def parse_durations(strings: pa.Array) -> Array:
    """Parse strings such as `1 days 22:21:40`, `36:15:00` and `1:42.5` as seconds, or NaN."""
    days_pattern = r"(?:(?P<days>-?\d+) days?,? ?\+?)?"
    groups = _extract_regex_groups(
        strings, days_pattern + r"(?:(?:(?P<h>\d+):)?(?P<m>\d+):(?P<s>[0-5]\d(?:\.\d+)?))?"
    )
    seconds = sum(
        unit_seconds * _parse_digits_or_month(groups[name], 0)
        for name, unit_seconds in zip(groups, (SECONDS_PER_DAY, 3600, 60, 1), strict=True)
    )
    is_duration = pc.or_(pc.not_equal(groups["days"], ""), pc.not_equal(groups["s"], ""))
    return np.where(np.asarray(is_duration), seconds, np.nan)


def parse_numeric_dates(values: Array, allow_serial: bool) -> Array | None:
    """Return `values` as epoch seconds, or `None` unless all are dates such as 20240131.

    With `allow_serial`, spreadsheet serial dates such as 45322 are accepted too.
    """
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if allow_serial and low >= 10_000 and high <= 80_000:
        return (values - 25_569) * SECONDS_PER_DAY  # the serial date of 1970-01-01
    if not (low >= 1900_01_01 and high <= 2100_12_31):
        return None
    days = _count_days_since_epoch(values // 10_000, values // 100 % 100, values % 100)
    return (
        days * SECONDS_PER_DAY
        if (np.isnan(values) | (days % 1 == 0) & (values % 1 == 0)).all()
        else None
    )


def parse_dates_in_each_order(
    strings: pa.Array, date_order: str | None, first_year: int | None
) -> dict[str, Array]:
    """Map each date order (`ymd`, `dmy`, `mdy`) to `strings` as epoch seconds, NaN if invalid.

    A `date_order` restricts the result to that order. Two-digit years start at `first_year`.
    """
    strings = pc.replace_substring_regex(pc.utf8_lower(strings), r"^(\d{4}-\d\d)$", r"\1-01")
    groups = _extract_regex_groups(strings, _DATE)
    fields = [_parse_digits_or_month(groups[name], np.nan) for name in "abc"]
    lengths = [np.asarray(pc.utf8_length(groups[name])) for name in "abc"]
    is_month_name = [np.asarray(pc.utf8_is_alpha(groups[name])) for name in "abc"]
    time_of_day = _compute_seconds_since_midnight(groups)

    candidates, first_year = {}, first_year or DEFAULT_FIRST_YEAR
    for order in ("ymd", "dmy", "mdy"):
        y, m, d = (order.index(letter) for letter in "ymd")
        year = np.where(lengths[y] == 2, first_year + (fields[y] - first_year) % 100, fields[y])
        is_valid = (lengths[y] > 1) & ~is_month_name[y] & ~is_month_name[d]
        if order == "ymd" and date_order != "ymd":
            # A leading two-digit year is accepted only in the format 24-01-31.
            is_valid &= (lengths[y] == 4) | (
                np.asarray(pc.equal(groups["separator"], "-")) & ~is_month_name[m]
            )
        candidates[order] = np.where(
            is_valid,
            _count_days_since_epoch(year, fields[m], fields[d]) * SECONDS_PER_DAY + time_of_day,
            np.nan,
        )
    # A leading four-digit year or a month name is unambiguous, so it is valid in every order.
    unambiguous = np.select(
        [lengths[0] == 4, is_month_name[0], is_month_name[1] & (date_order != "ymd")],
        [candidates["ymd"], candidates["mdy"], candidates["dmy"]],
        np.nan,
    )
    return {
        order: np.where(np.isnan(unambiguous), values, unambiguous)
        for order, values in candidates.items()
        if date_order in (None, order)
    }


def parse_times_of_day(strings: pa.Array) -> Array:
    """Parse times of day as seconds since midnight, with NaN for other strings."""
    groups = _extract_regex_groups(pc.utf8_lower(strings), _TIME)
    # 18.00 is a number, but 18:00 and 18.00.00 are times.
    is_time = pc.match_substring_regex(strings, r"^\d\d?(:\d\d|\.\d\d\.\d\d)")
    is_time = pc.and_(is_time, pc.not_equal(groups["hour"], ""))
    return np.where(np.asarray(is_time), _compute_seconds_since_midnight(groups), np.nan)


def extract_date_part(seconds: Array, part: str) -> Array:
    """Return one `part` of epoch `seconds`: `days`, `month`, `weekday` or `hour`."""
    days = seconds / SECONDS_PER_DAY
    if part == "days":
        return days
    integer_days = np.floor(days)
    if part == "hour":
        return (seconds - integer_days * SECONDS_PER_DAY) / 3600
    day = np.nan_to_num(integer_days).astype(np.int64)
    if part == "weekday":
        values = (day + 3) % 7  # 1970 began on a Thursday; Monday is 0
    else:
        values = day.view("datetime64[D]").astype("datetime64[M]").view(np.int64) % 12 + 1
    return np.where(np.isnan(seconds), np.nan, values)


def _extract_regex_groups(strings: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Return each named group of `pattern`, with an empty string where it does not match."""
    matches = pc.extract_regex(strings, f"^{pattern}$")
    return {
        field.name: group.fill_null("")
        for field, group in zip(matches.type, matches.flatten(), strict=True)
    }


def _parse_digits_or_month(group: pa.Array, default: float) -> Array:
    """Parse digits or month names as floats. An empty string becomes `default`."""
    encoded = group.dictionary_encode()
    values = [
        _MONTHS.index(string[:3]) + 1 if string.isalpha() else float(string or default)
        for string in encoded.dictionary.to_pylist()
    ]
    return np.array(values, dtype=float)[np.asarray(encoded.indices)]


def _compute_seconds_since_midnight(groups: dict[str, pa.Array]) -> Array:
    hour, minute, second, zone_hour, zone_minute = (
        _parse_digits_or_month(groups[name], 0)
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    am, pm = (np.asarray(pc.equal(groups["meridiem"], suffix)) for suffix in ("am", "pm"))
    hour = np.where(am | pm, hour % 12 + np.where(pm, 12, 0), hour)
    zone_sign = np.where(np.asarray(pc.equal(groups["zone_sign"], "-")), -1, 1)
    seconds = (
        (hour - zone_sign * zone_hour) * 3600 + (minute - zone_sign * zone_minute) * 60 + second
    )
    return np.where((hour <= 24) & (minute < 60) & (second < 61), seconds, np.nan)


def _count_days_since_epoch(year: Array, month: Array, day: Array) -> Array:
    """Return the number of days since 1970-01-01, or NaN for a date that does not exist."""
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(np.int64).view("datetime64[M]")
    month_start, next_month_start = (
        m.astype("datetime64[D]").view(np.int64) for m in (months, months + np.timedelta64(1, "M"))
    )
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= next_month_start - month_start)
    return np.where(is_valid, month_start + day - 1, np.nan)
