import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

from skindeep.models.feature_cache import FeatureCache, cache_folder

FEATURES = b"features " * 1000


def test_an_entry_tells_nothing_without_its_image(tmp_path):
    FeatureCache(folder := tmp_path / "new", "net").put(b"pixels", FEATURES)
    (path,) = folder.iterdir()
    assert b"features" not in path.read_bytes() and len(set(path.read_bytes())) == 256
    assert hashlib.sha256(b"pixels").hexdigest() not in path.name and folder.stat().st_mode & 0o077 == 0
    assert FeatureCache(folder, "net").get(b"pixels") == FEATURES
    assert FeatureCache(folder, "net").get(b"others") is FeatureCache(folder, "other").get(b"pixels") is None


def test_a_damaged_entry_or_an_unusable_folder_counts_as_empty(tmp_path):
    (cache := FeatureCache(tmp_path, "net")).put(b"pixels", FEATURES)
    (path,) = tmp_path.iterdir()
    for damaged in (path.read_bytes()[:-1], bytes(9000), b""):
        path.write_bytes(damaged)
        assert cache.get(b"pixels") is None
    (unusable := FeatureCache(path, "net")).put(b"pixels", FEATURES)
    assert unusable.get(b"pixels") is None


def test_it_stays_within_its_size_and_evicts_only_its_own_oldest(tmp_path):
    (tmp_path / "notes.txt").touch()
    cache = FeatureCache(tmp_path, "net", most_bytes=200_000)
    for index in range(60):
        cache.put(b"%d" % index, FEATURES)
        for path in tmp_path.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 1))
        assert cache.get(b"0") == FEATURES and sum(path.stat().st_size for path in tmp_path.iterdir()) <= 200_000
    assert cache.get(b"1") is None and cache.get(b"59") == FEATURES and (tmp_path / "notes.txt").exists()


def test_caches_that_share_a_folder_never_read_a_wrong_entry(tmp_path):
    def work(_):
        cache, found = FeatureCache(tmp_path, "net", most_bytes=100_000), set()
        for image in [b"%d" % (index % 10) for index in range(100)]:
            cache.put(image, image + FEATURES)
            found.add((cache.get(image) or image).removeprefix(image))
        return found

    with ThreadPoolExecutor(3) as pool:
        assert set.union(*pool.map(work, range(3))) - {b""} == {FEATURES}


def test_it_can_be_moved_or_turned_off(monkeypatch, tmp_path):
    monkeypatch.setenv("SKINDEEP_CACHE", str(tmp_path))
    assert cache_folder() == tmp_path / "teacher"
    monkeypatch.setenv("SKINDEEP_CACHE", "none")
    assert cache_folder() is None
