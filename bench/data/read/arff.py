"""Read Weka's ARFF format: attribute declarations followed by delimited rows."""

import re
from dataclasses import replace
from itertools import islice, takewhile

from bench.data.read.layout import Layout
from bench.data.read.rows import DelimitedText, read_data_rows
from bench.data.table import ParserConfig, Table, make_column_names
from bench.errors import InputError

_ATTRIBUTE = re.compile(
    r"""@attribute\s+(?P<name>'[^']*'|"[^"]*"|[^\s{]+)\s*(?P<nominal>\{?)""", re.IGNORECASE
)


def read_arff(text: DelimitedText, config: ParserConfig, line_count: int) -> Table:
    lines = map(str.strip, replace(text, skip_lines=0).iter_lines())
    preamble = list(takewhile(lambda line: not line.lower().startswith("@data"), lines))
    attributes = [match for line in preamble if (match := _ATTRIBUTE.match(line))]
    text = replace(text, skip_lines=len(preamble) + 1, is_arff=True)
    head = "".join(islice(text.iter_lines(), 1000))
    if re.search(r"(?m)^[ \t]*\{", head) or not attributes:
        raise InputError(f"{text.name} is not a dense ARFF file. Convert it to dense ARFF or CSV.")
    unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", "", head)
    text = replace(
        text,
        separator=config.sep or ("," if "," in unquoted else "\t"),
        quote='"' if re.search(r'(?m)(^|,)\s*"', head) else "'",
    )
    declared_names = [attribute["name"].strip("'\"") for attribute in attributes]
    names = make_column_names(text.name, config.columns or declared_names)
    layout = Layout(0, names, has_column_names=True)
    table = read_data_rows(text, text.sample_rows(), layout, config, line_count)
    categorical_columns = frozenset(
        name for name, attribute in zip(names, attributes, strict=False) if attribute["nominal"]
    )
    return replace(table, categorical_columns=categorical_columns)
