from export.fixtures import houses, result, uncached_result

__all__ = ["houses", "result", "uncached_result"]
