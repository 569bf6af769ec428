"""Reading and writing files of ratings, side-by-side judgements and participants.

`sheets` decodes a file into rows, `table` finds its header, `columns` assigns roles to columns, and `cells` parses
values. `reader` puts them together.
"""
