"""The key of each evaluation that a table reads, by its label."""

from numeval_nb.studies.catalogue import TABLES

KEYS = {
    str(key): key
    for table in TABLES.values()
    for cell in table.cells
    for key in (*cell.needs, *cell.matched)
}
