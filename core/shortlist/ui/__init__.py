"""The Streamlit app's shared code.

Each of these imports only from those before it: `state`, `markdown`, `server`, `widgets`, `views`, `controls` and
`navigation`.
"""
