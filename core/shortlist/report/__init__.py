"""The tables, text and charts that the app, the terminal and the exports share."""
