from bench.formatting import format_count, format_list


def test_format_count_pluralises_the_noun():
    assert [format_count(1, "row"), format_count(2000, "row"), format_count(0, "class")] == [
        "1 row",
        "2,000 rows",
        "0 classes",
    ]


def test_format_list_joins_names_and_truncates_at_the_limit():
    assert [format_list("abcde"[:size], limit=3) for size in range(6)] == [
        *("", "a", "a and b", "a, b and c"),
        *("a, b, c and 1 more", "a, b, c and 2 more"),
    ]
