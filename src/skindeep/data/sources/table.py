"""A source with columns, and which of them give the labels."""

import re
from collections.abc import Sequence

import numpy as np

from skindeep.core.errors import InputError, require, some, unknown
from skindeep.data.cells import as_flag, as_text, as_texts, is_numeral
from skindeep.data.labels import ONE_AT_A_TIME, Label, class_labels, flag_answers, list_answers, require_finding
from skindeep.data.sources.base import Source, check_rows, pick_column
from skindeep.data.sources.sheets import Sheet

_LABEL_LIKE = re.compile("label|class|target|category", re.IGNORECASE)


class TableSource(Source):
    sheet: Sheet
    image_column: str
    asked_label: str | None = None

    def hold(self, sheet: Sheet) -> None:
        check_rows(len(sheet), sheet.path)
        self.sheet, self.where, self.count = sheet, sheet.path, len(sheet)
        self.image_column, self.columns = sheet.files, list(sheet.columns)

    def cells(self, column: str, rows: np.ndarray) -> list[object]:
        return self.sheet.cells(column, rows)

    def class_names(self, column: str) -> Sequence[str] | None:
        return self.sheet.class_names.get(column)

    def place(self, row: int) -> str:
        return self.sheet.place_of(row)

    def choose(self, rows: np.ndarray, span: slice, finding: str | None) -> np.ndarray:
        rows = rows[span]
        if len(rows) and finding is None:
            self._keep_labels(rows, *self._classes(rows))
        elif len(rows) and finding is not None:
            self._keep_answers(rows, self._answers(rows, finding), finding)
        return rows

    def _other_columns(self) -> list[str]:
        return [column for column in self.columns if column != self.image_column]

    def _named_label(self) -> str | None:
        """The label column that the user chose, or the one whose name leaves no doubt."""
        if self.asked_label is None:
            return self.find_column("label") or self.find_column("labels")
        if column := self.find_column(self.asked_label):
            return column
        raise unknown(f"column of {self.where}:", self.asked_label, self.columns)

    def _label_candidates(self) -> list[str]:
        return [column for column in self._other_columns() if _LABEL_LIKE.search(column)]

    def _flags(self, column: str, rows: np.ndarray) -> np.ndarray | None:
        for part in (rows[:1], rows):  # the first row rules out most columns
            flags = list(map(as_flag, as_texts(self.cells(column, part))))
            if None in flags:
                return None
        return np.array(flags, bool)

    def _flag_columns(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        found = {column: self._flags(column, rows) for column in self._other_columns()}
        return {column: flags for column, flags in found.items() if flags is not None}

    def _classes(self, rows: np.ndarray) -> tuple[list[Label], Sequence[str] | None]:
        column, candidates = self._named_label(), self._label_candidates()
        if column is None and (len(candidates) != 1 or self._flags(candidates[0], rows) is not None):
            flags = self._flag_columns(rows)
            groups = one_hot_groups(flags)
            if len(groups) == 1 and set(candidates) <= set(groups[0]):
                return self._from_one_hot({name: flags[name] for name in groups[0]})
            if len(flags) > 1 and len(candidates) != 1 and set(candidates) <= set(flags):
                raise InputError(
                    f"{self.where} has no label column, and its columns of 0 and 1 ({some(flags)}) do not mark exactly "
                    f"one class in each row. {ONE_AT_A_TIME} #label=NAME chooses a column."
                )
        if column is None:
            column = self._guess_label(candidates)
        elif self.asked_label is not None and self._flags(column, rows) is not None:
            group = next((group for group in one_hot_groups(self._flag_columns(rows)) if column in group), [])
            require(
                len(group) <= 2,
                f"{column!r} is one of the one-hot columns of {self.where} ({some(group)}), so its 0 and 1 are no "
                f"classes. Leave out #label= to read them all, or audit it alone with --finding {column}.",
            )
        order = self.class_names(column)
        return class_labels(self._label_cells(column, rows), order, self.places(rows)), order

    def _guess_label(self, candidates: list[str]) -> str:
        try:
            return pick_column("label", None, candidates, self._other_columns(), self.where)
        except InputError as error:
            raise InputError(f"{error} For a column of yes and no among several, give --finding NAME.") from None

    def _from_one_hot(self, flags: dict[str, np.ndarray]) -> tuple[list[Label], Sequence[str]]:
        names = list(flags)
        if len(names) < len(self._other_columns()):
            self.note(f"The classes of {self.where} are its one-hot columns: {some(names)}. #label= chooses another.")
        return [names[index] for index in np.argmax(list(flags.values()), 0).tolist()], names

    def _label_cells(self, column: str, rows: np.ndarray) -> list[object]:
        cells = self.cells(column, rows)
        if column not in self.blank_is_no or any(text and as_flag(text) is None for text in set(as_texts(cells))):
            return cells
        no = next((cell for cell in cells if as_flag(as_text(cell)) is False), "0" if "" in cells else 0)
        return [cell if text else no for cell, text in zip(cells, as_texts(cells), strict=True)]

    def _answers(self, rows: np.ndarray, finding: str) -> list[bool]:
        own, named = self.find_column(finding), self._named_label()
        if self.asked_label is not None and named is not None and own != named:
            require(own is None, f"#label={named} and --finding {finding} name two columns. Leave out #label=.")
            if not is_numeral(finding) and any(map(as_flag, as_texts(self.cells(named, rows)))):
                own = None if self.class_names(named) or isinstance(self.cells(named, rows[:1])[0], list) else named
        if own is not None:
            cells = self._label_cells(own, rows)
            if (names := self.class_names(own)) and len(names) == 2 and None in map(as_flag, names):
                raise InputError(f"{own!r} has the classes {some(names)}. Give #label={own}, without --finding.")
            certain = f"#{own}=" + "|".join(sorted({t for t in as_texts(cells) if as_flag(t) is not None}) or "01")
            way_out = f"add '{certain}' to the path to keep only the certain rows, or '{certain}|' if blanks mean no"
            return flag_answers(cells, finding, self.places(rows), way_out)
        candidates = self._label_candidates()
        if named is None and not candidates:
            raise unknown(f"finding or column of {self.where}:", finding, self._other_columns())
        column = named or pick_column("label", None, candidates, self._other_columns(), self.where)
        order, others = self.class_names(column), [name for name in self._other_columns() if name != column]
        require_finding(self.cells(column, np.arange(self.count)), order, finding, others)
        return list_answers(self.cells(column, rows), order, finding, self.places(rows))


def one_hot_groups(flags: dict[str, np.ndarray]) -> list[list[str]]:
    """Runs of neighboring columns in which each row has exactly one 1."""
    names, groups, start = list(flags), [], 0
    while start < len(names):
        marked, end = np.zeros_like(flags[names[start]]), start
        while end < len(names) and not (marked & flags[names[end]]).any():
            marked |= flags[names[end]]
            end += 1
        if marked.all() and end - start > 1:
            groups.append(names[start:end])
        start = end if marked.all() else start + 1
    return groups
