"""Reading what npu-smi prints: the table of `info`, the map of `info -m`, and `Key : Value` lists.

Rows are recognised by their cells, never by columns or headers, since pasting loses both.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ascend_cli.hardware.families import Family, family_of, soc_of
from ascend_cli.hardware.inventory import Chip, Holder, Inventory

_LONGEST_LINE = 600
_BANNER = re.compile(r"npu-smi\s+(\d[\w.]*)\s+Version\s*:")
_ERROR = re.compile(
    r"(?i)dcmi (?:model|module) initiali[sz]ed? failed.*|npu-smi: .*(?:not found|error|denied).*"
)
_NAME = r"(?:Ascend ?)?\d{3}(?!\d)[\w-]*|Ascend\w+|\w*[Aa]2[Gg]3\w*"
# People mask a field with x, *, # or a word in brackets before they post a table, so any cell may hold those.
_MASK_SIGN = r"[xX*#?]"
_MASK = rf"(?:{_MASK_SIGN}{{1,20}}|<[^|<>]*>|\[[^|\[\]]*\])"
_FIRST_ROW = re.compile(
    rf"(?:^|\|) ?(\d{{1,6}}|{_MASK}) (?:\| )?({_NAME}|{_MASK}) ?\| ?([A-Za-z]+|-|{_MASK}) ?\|"
)
_SECOND_ROW = re.compile(
    rf"(?:^|\|) ?(?:(\d{{1,3}})|{_MASK})?(?: (?:(\d{{1,6}})|{_MASK}))? ?\| ?"
    r"([0-9A-Fa-f]{4}:[0-9A-Fa-f:.]+|NA|N/A|-) ?(?:\|([^|]*)\||\||$)"
)
# Where the bus id is masked or erased, the row is known by the usage that follows it.
_MASKED_SECOND_ROW = re.compile(
    rf"(?:^|\|) ?(?:(\d{{1,3}})|{_MASK})?(?: (?:(\d{{1,6}})|{_MASK}))? ?\|([^|]*)\|([^|]*/[^|]*)\|"
)
_BUS_ID = re.compile(r"[0-9A-Fa-f]{4}:[0-9A-Fa-f:.]+")
_CUT_ROW = re.compile(r"^(\|.*[^|\s] *|\|.*\| +)\n((?![|+]).*\|| *\|) *$", re.MULTILINE)
_USAGE = re.compile(rf"((?:\d|{_MASK_SIGN}){{1,9}}|{_MASK}) ?/ ?((?:\d|{_MASK_SIGN}){{1,9}}|{_MASK})")
_HOLDER = re.compile(r"\| ?(\d{1,6})(?: (\d{1,3}))? ?\| ?(\d{1,9}) ?\| ?([^|]*?) ?\| ?(\d{1,9}) ?\|")
_MAP_HEADER = re.compile(r"NPU ID (?:(?:Slot ID|Chip ID|Chip Logic ID|Chip Phy-ID) )+Chip Name")
_MAP_COLUMN = re.compile(r"NPU ID|Slot ID|Chip ID|Chip Logic ID|Chip Phy-ID")
_FIELD = re.compile(
    r"\b(NPU ID|NPU Name|Chip ID|Chip Type|Chip Name|PCI Device ID|Health(?: Status)?"
    r"|(?:HBM|DDR|Memory) Capacity\(MB\)) ?: ?(\S.*)"
)
_PIPES = str.maketrans("│┃", "||")


def join_rows(text: str) -> str:
    """Join the rows of a table that a narrow terminal has wrapped."""
    # A copy may have lost the spaces at the end of a row, and the longest row tells how many.
    width = max((len(found[1]) for found in _CUT_ROW.finditer(text)), default=0)
    return _CUT_ROW.sub(lambda found: found[1].ljust(width) + found[2], text)


def parse(text: str, pci_family: Family | None = None) -> Inventory | None:
    """Read the output of any mix of npu-smi's commands. Return None if `text` holds none."""
    lines = [
        " ".join(unicodedata.normalize("NFKC", line).translate(_PIPES).replace("\\|", "|").split())
        for line in join_rows(text).split("\n")
        if len(line) <= _LONGEST_LINE
    ]
    banners = [(number, match[1]) for number, line in enumerate(lines) if (match := _BANNER.search(line))]
    starts = [0, *(number for number, _ in banners)]
    parts = [lines[start:end] for start, end in zip(starts, [*starts[1:], len(lines)], strict=True)]
    tables = [(part, rows) for part in parts if (rows := list(_table(part)))]
    table, rows = tables[-1] if tables else ([], [])
    records = list(_records(lines))
    chips = _distinct([chip for chip, _ in rows] or list(_map(lines)) or list(_listed(records)))
    errors = [match[0] for line in lines if (match := _ERROR.search(line))]
    npu_ids = {chip.npu for chip in chips} | {_number(r["NPU ID"]) for r in records if "NPU ID" in r}
    if not (npu_ids or errors or banners):
        return None

    names = [name for record in records if (name := _whole_name(record))]
    names += [chip.name for chip in chips if chip.name]
    pci_family = next(filter(None, map(_pci_family, records)), pci_family)
    has_ddr = any(ddr for _, ddr in rows)
    families = list(dict.fromkeys(filter(None, (_family(name, pci_family, has_ddr) for name in names))))
    family = families[0] if families else None if names else pci_family
    notes = []
    if len(tables) > 1:
        notes.append(f"The text holds {len(tables)} tables; this is the last.")
    if unknown := [str(chip.npu) for chip, _ in rows if chip.memory_total_mb is None]:
        notes.append(
            f"The memory of NPU {', '.join(dict.fromkeys(unknown))} is masked or missing in the table."
        )
    if any(chip.name is None for chip, _ in rows):
        notes.append("A chip's name is masked in the table, so its family cannot be told from it.")
    if any(not first[1].isdigit() for first in map(_FIRST_ROW.search, table) if first):
        notes.append("NPU ids are masked in the table, so each such row is counted as one NPU.")
    if len(families) > 1:
        notes.append(
            f"The chips are of several families ({', '.join(families)}); one server can use only one."
        )
    return Inventory(
        family=family,
        soc=next((soc for soc in map(soc_of, names) if soc and soc.family is family), None),
        chips=chips,
        holders=tuple(_holders(table)),
        npu_ids=tuple(sorted(npu_ids)),
        npu_smi_version=banners[-1][1] if banners else None,
        npu_smi_error=errors[0] if errors and not chips else None,
        source="npu-smi",
        notes=tuple(notes),
    )


def _family(name: str, pci_family: Family | None, has_ddr: bool) -> Family | None:
    bare = name.replace(" ", "").removeprefix("Ascend")
    if bare in ("910", "910B") and pci_family in (Family.FIRST_910, Family.A2, Family.A3):
        return pci_family
    # Of the chips with HBM, only the first generation has DDR beside it.
    return Family.FIRST_910 if bare == "910" and has_ddr else family_of(name)


def _table(lines: Sequence[str]) -> Iterator[tuple[Chip, bool]]:
    """Yields each chip of the table, and whether it has DDR as well as HBM."""
    rows = [line for line in lines if "|" in line]
    npu = -1
    for line, following in zip(rows, [*rows[1:], ""], strict=False):
        if not (first := _FIRST_ROW.search(line)) or _HOLDER.search(line):
            continue
        second = None
        if not _FIRST_ROW.search(following) or _SECOND_ROW.search(following):
            second = _SECOND_ROW.search(following) or _MASKED_SECOND_ROW.search(following)
        if not second and not _unmasked(first[2]):
            continue
        npu = int(first[1]) if first[1].isdigit() else npu + 1
        chip = Chip(npu=npu, name=_unmasked(first[2]), health=_unmasked(first[3]))
        if not second:
            yield chip, False
            continue
        usages = [[int(n) if n.isdigit() else None for n in pair] for pair in _USAGE.findall(second[4] or "")]
        used, total = usages[-1] if usages else (None, None)
        chip = replace(
            chip,
            chip=int(second[1] or 0),
            memory_used_mb=used,
            memory_total_mb=total,
            # In that place a 310P shows its device number, and an A3 its Phy-ID.
            physical_id=int(second[2]) if second[2] and len(usages) > 1 else None,
            bus_id=second[3] if _BUS_ID.fullmatch(second[3]) else None,
        )
        yield chip, len(usages) > 1 and bool(usages[0][1])


def _unmasked(cell: str) -> str | None:
    return None if re.fullmatch(_MASK, cell) else cell


def _holders(lines: Sequence[str]) -> Iterator[Holder]:
    for line in lines:
        if match := _HOLDER.search(line):
            yield Holder(int(match[1]), int(match[2] or 0), int(match[3]), match[4], int(match[5]))


def _map(lines: Sequence[str]) -> Iterator[Chip]:
    columns: list[str] = []
    for line in lines:
        if header := _MAP_HEADER.search(line):
            columns = _MAP_COLUMN.findall(header[0])
        elif columns and (
            row := re.search(rf"(?:^| )((?:(?:\d{{1,6}}|-) ){{{len(columns)}}})({_NAME})$", line)
        ):
            cells = dict(zip(columns, row[1].split(), strict=True))
            physical = cells.get("Chip Phy-ID", "-")
            yield Chip(
                npu=_number(cells["NPU ID"]),
                chip=_number(cells.get("Chip ID", "0")),
                name=row[2],
                physical_id=None if physical == "-" else int(physical),
            )


def _records(lines: Sequence[str]) -> Iterator[dict[str, str]]:
    """Yields one record for each chip in `Key : Value` lists.

    `Chip ID` comes first or last, so a repeated key ends a record.
    """
    record: dict[str, str] = {}
    for line in lines:
        if not (match := _FIELD.search(line)):
            continue
        key = match[1].removesuffix(" Status")
        if key in record:
            yield record
            record = {"NPU ID": record["NPU ID"]} if "NPU ID" in record else {}
        record[key] = match[2]
    if record:
        yield record


def _listed(records: Sequence[dict[str, str]]) -> Iterator[Chip]:
    for record in records:
        sizes = [_number(record.get(f"{kind} Capacity(MB)", "")) for kind in ("HBM", "DDR", "Memory")]
        chip = Chip(
            npu=_number(record.get("NPU ID", "")),
            chip=_number(record.get("Chip ID", "")),
            name=record.get("Chip Name"),
            health=record.get("Health"),
            memory_total_mb=next(filter(None, sizes), None),
        )
        if (chip.name or chip.health or chip.memory_total_mb) and (chip.name or "").lower() != "mcu":
            yield chip


def _whole_name(record: dict[str, str]) -> str | None:
    name, model = record.get("Chip Name"), record.get("NPU Name", "")
    if not name or name.lower() == "mcu":
        return None
    return f"{name}_{model}" if model[:1].isdigit() and not soc_of(name) else name


def _pci_family(record: dict[str, str]) -> Family | None:
    text = record.get("PCI Device ID", "").lower()
    return next((f for f in Family if f.capabilities.pci_id and hex(f.capabilities.pci_id) == text), None)


def _distinct(chips: Sequence[Chip]) -> tuple[Chip, ...]:
    """Merges the mentions of each chip into one entry."""
    merged: dict[tuple[int, int], Chip] = {}
    for chip in chips:
        known = {field: value for field, value in vars(chip).items() if value is not None}
        merged[chip.npu, chip.chip] = replace(merged.get((chip.npu, chip.chip), chip), **known)
    return tuple(merged.values())


def _number(text: str) -> int:
    match = re.match(r"[0-9]{1,9}", text)
    return int(match[0]) if match else 0
