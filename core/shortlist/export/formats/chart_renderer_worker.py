"""The script that renders charts in a separate process, because vl-convert aborts if it cannot reserve memory.

`chart_renderer` runs it by path, so it imports nothing from Shortlist.
"""

import pickle
import sys
from contextlib import suppress

import vl_convert


def serve_requests() -> None:
    """Read pickled `(function_name, source, options)` requests until stdin ends; pickle each image or `ValueError`."""
    vl_convert.vegalite_to_svg({"mark": "point"})  # loads the JavaScript runtime before the first request arrives
    with suppress(EOFError):
        while True:
            function_name, source, options = pickle.load(sys.stdin.buffer)
            try:
                response = getattr(vl_convert, function_name)(source, **options)
            except ValueError as error:
                response = error
            pickle.dump(response, sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve_requests()
