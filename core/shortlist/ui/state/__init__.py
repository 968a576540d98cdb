"""Each browser tab's workspace and background jobs. This package does not import Streamlit."""
