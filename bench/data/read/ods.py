"""Find the merged cells of an OpenDocument sheet, which calamine does not report."""

import io
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, iterparse

_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

CellPosition = tuple[int, int]  # row index, column index


def iter_merged_ranges(
    content_xml: bytes, sheet_name: str
) -> Iterator[tuple[CellPosition, CellPosition]]:
    """Yield the top and bottom positions of each cell in `sheet_name` that spans several rows."""
    if not re.search(rb'number-rows-spanned="(?!1")', content_xml):
        return
    is_selected_sheet, row_index = False, 0
    for event, element in iterparse(io.BytesIO(content_xml), ("start", "end")):
        if (event, element.tag) == ("start", f"{_NAMESPACE}table"):
            is_selected_sheet = element.get(f"{_NAMESPACE}name") == sheet_name
        elif (event, element.tag) == ("end", f"{_NAMESPACE}table-row"):
            if is_selected_sheet:
                column_index = 0
                for cell in element:
                    if (row_span := _get_xml_count_attribute(cell, "number-rows-spanned")) > 1:
                        yield (row_index, column_index), (row_index + row_span - 1, column_index)
                    column_index += _get_xml_count_attribute(cell, "number-columns-repeated")
                row_index += _get_xml_count_attribute(element, "number-rows-repeated")
            element.clear()


def _get_xml_count_attribute(element: Element, attribute: str) -> int:
    return int(element.get(f"{_NAMESPACE}{attribute}", 1))
