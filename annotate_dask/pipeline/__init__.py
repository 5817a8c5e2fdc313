"""The commands that change or measure a store, and the stages of which they consist.

`commands` has the entry points, and `stages` puts the stages in order. Any stage may be run again
after a failure.
"""
