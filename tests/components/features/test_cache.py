import pytest

from components.features.cache import Cache


@pytest.mark.parametrize("share", [0.001, 0.5])
def test_a_truncated_cache_is_started_anew(tmp_path, share):
    cache, values = Cache(tmp_path), {str(key): bytes(5000) for key in range(20)}
    cache.put("table", values)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    assert cache.get("table", list(values)) == {}
    cache.put("table", values)
    assert cache.get("table", list(values)) == values
