"""The expression language of `where` and `derive`. No expression is ever passed to `eval` or to a database."""
