"""Altair charts for the app and the exports. Importing Altair is slow, so import these modules only to render."""
