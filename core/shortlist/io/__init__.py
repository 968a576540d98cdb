"""Reading a file, DataFrame or array into a typed `DataTable`. The entry point is `loading.load_table`."""
