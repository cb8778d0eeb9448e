"""What `wharfie build` runs.

`__main__` and `install` run on the author's Python. `snapshot` and `image` run inside the new component, once,
before its memory is saved; what they leave there is what every job starts with.
"""
