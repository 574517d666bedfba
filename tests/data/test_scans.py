"""DICOM, HEIC, signed values, and the deep layouts of PNG and TIFF."""

import io
import struct
import subprocess
import sys
import warnings
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps, TiffImagePlugin

from skindeep import InputError
from skindeep.core.preprocess import Levels, Preprocess
from skindeep.data.decode import decode, shown
from skindeep.data.files import Unreadable, read_image
from skindeep.data.imageset import open_data
from skindeep.data.reader import Reader
from skindeep.data.sources.base import Item
from tests.data.pictures import SIZE, contents, encode, expected, pictures, read, write_folder
from tests.data.test_images import tiff

TWELVE_BITS = np.random.default_rng(0).integers(0, 4096, (*SIZE, 3), np.uint16)
GRAY = TWELVE_BITS[..., 0]
HOUNSFIELD = GRAY.astype(np.int16) - 1024


def shown_as(raw, white=None, channels=1):
    pixels = decode(Item("x", raw, 0), Preprocess(SIZE, channels), white and Levels(0, white, "max")).pixels
    return np.squeeze(pixels / 255 if pixels.dtype == np.uint8 else pixels)


def deep_png(values, color_type, *extra):
    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, color_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = [b"IHDR" + header, *extra, b"IDAT" + data, b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(("channels", "color_type"), [(1, 4), (3, 6)])
def test_twelve_bits_with_alpha(tmp_path, channels, color_type):
    colors, alpha = TWELVE_BITS[..., :channels], np.resize([65535, 0, 20000], (*SIZE, 1))
    content = deep_png(np.dstack([colors, alpha]), color_type)
    wanted = colors / 4095 * alpha / 65535 + 1 - alpha / 65535
    np.testing.assert_allclose(shown_as(content, 4095, channels), wanted.squeeze(), atol=1e-6)
    assert "#max=4095" in read(write_folder(tmp_path, pictures(1), lambda _: content))[1].warnings[0]
    assert open_data(tmp_path).first_shape() == (channels, *SIZE)


@pytest.mark.parametrize(("channels", "color_type"), [(1, 0), (3, 2)])
def test_a_deep_color_key_is_white(channels, color_type):
    values = TWELVE_BITS[..., :channels].copy()
    values[0], values[1, :, 0] = 7, 7
    content = deep_png(values, color_type, b"tRNS" + b"\0\7" * channels)
    wanted = np.where((values == 7).all(2, keepdims=True), 1, values / 4095)
    np.testing.assert_allclose(shown_as(content, 4095, channels), wanted.squeeze(), atol=1e-6)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
def test_a_large_color_profile_changes_nothing(kind):
    pixels = pictures()[0][0]
    assert np.array_equal(shown_as(encode(pixels, kind, icc_profile=bytes(1_500_000))), shown_as(encode(pixels, kind)))


def blocked_tiff(values, planar, tile=None):
    """Deflated strips of 3 rows, or tiles."""
    height, width, bands = values.shape
    rows, columns = tile or (3, width)
    padded = np.pad(values, ((0, rows), (0, columns), (0, 0))) if tile else values
    planes = np.split(padded, bands, 2) if planar else [padded]
    corners = [(top, left) for top in range(0, height, rows) for left in range(0, width, columns)]
    blocks = [zlib.compress(p[y : y + rows, x : x + columns].tobytes()) for p in planes for y, x in corners]
    lengths = list(map(len, blocks))
    offsets = (1024 + np.cumsum([0, *lengths[:-1]])).tolist()
    fields = {256: [width], 257: [height], 258: [8 * values.itemsize] * bands, 259: [8], 262: [2], 277: [bands]}
    fields |= {284: [1 + planar], 339: [1 + "uif".index(values.dtype.kind)] * bands}
    fields |= (
        {322: [columns], 323: [rows], 324: offsets, 325: lengths} if tile else {273: offsets, 278: [3], 279: lengths}
    )
    entries, lists = b"", b""
    for tag, numbers in sorted(fields.items()):
        entries += struct.pack("<HHII", tag, 4, len(numbers), numbers[0] if len(numbers) == 1 else 256 + len(lists))
        lists += struct.pack(f"<{len(numbers)}I", *numbers)
    head = b"II*\0" + struct.pack("<IH", 8, len(fields)) + entries
    return head.ljust(256, b"\0") + lists.ljust(768, b"\0") + b"".join(blocks)


@pytest.mark.parametrize("tile", [None, (16, 16)])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f2", "f4", "f8"])
def test_color_tiffs_in_planes_tiles_and_floats(dtype, planar, tile):
    values = np.random.default_rng(0).integers(0, 256, (17, 20, 3)).astype(dtype)
    np.testing.assert_array_equal(np.asarray(read_image(blocked_tiff(values, planar, tile), "x")), values)


@pytest.mark.parametrize(("dtype", "predictor"), [("u2", 2), ("f4", 2), ("f4", 3)])
def test_tiffs_that_libtiff_wrote_with_a_predictor(dtype, predictor):
    tags = {TiffImagePlugin.PREDICTOR: predictor}
    content = encode(GRAY.astype(dtype), "TIFF", compression="tiff_lzw", tiffinfo=tags, strip_size=100)
    np.testing.assert_array_equal(read_image(content, "x")[..., 0], GRAY)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_tiffs_are_turned_as_pillow_turns_them(orientation):
    content = tiff(GRAY, tags={274: orientation})
    wanted = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    np.testing.assert_array_equal(read_image(content, "x")[..., 0], wanted)


def test_a_legal_image_past_pillows_limit_gives_no_warning(monkeypatch):
    contents = [encode(pictures()[0][0], kind) for kind in ("PNG", "JPEG", "TIFF")]
    contents.append(encode(GRAY, "TIFF", compression="tiff_lzw"))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 60)
    with warnings.catch_warnings(action="error"):
        assert all(shown_as(content).shape == SIZE for content in contents)
    assert Image.MAX_IMAGE_PIXELS == 60


def test_importing_adds_no_filter_for_pillow():
    script = "import skindeep.data.files, warnings; assert 'Bomb' not in str(warnings.filters)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_signed_values_share_one_range_in_any_container(tmp_path):
    images = [HOUNSFIELD + 1024, HOUNSFIELD]  # the first alone shows no sign
    np.savez(tmp_path / "a.npz", x=images, y=[0, 1])
    folder = write_folder(tmp_path / "a", list(zip(images, "ab", strict=True)), tiff, ".tif")
    for data in (tmp_path / "a.npz", folder, [(image, 0) for image in images]):
        pixels, reader = read(data, channels=1)
        np.testing.assert_allclose(pixels[..., 0] / 255, (np.array(images) + 1024) / 5119, atol=1e-6)
        assert "#min=-1024#max=4095" in reader.warnings[0]
    for data in (tmp_path / "a.npz", folder):
        pixels, reader = read(f"{data}#min=-160#max=240", channels=1)
        np.testing.assert_allclose(pixels[..., 0] / 255, ((np.array(images) + 160) / 400).clip(0, 1), atol=1e-6)
        assert not reader.warnings
        with pytest.raises(InputError, match="#min=BLACK"):
            read(f"{data}#max=4095")


def dicom(values, colors="MONOCHROME2", bits=12, syntax=None, **tags):
    pydicom = pytest.importorskip("pydicom")
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(values, colors, bits)
    data.update(tags)
    if syntax:
        data.compress(pydicom.uid.RLELossless)
        data.file_meta.TransferSyntaxUID = syntax
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def soft_tissue(values):
    """The standard's linear window (PS3.3 C.11.2.1.2), at a center of 40 and a width of 400."""
    return ((values - 39.5) / 399 + 0.5).clip(0, 1)


WINDOW = {"WindowCenter": [40, 300], "WindowWidth": [400, 1500]}
RESCALE = {"RescaleSlope": 1, "RescaleIntercept": -1024}
SCANS = {
    "bits stored": (GRAY, {}, GRAY / 4095),
    "inverted": (GRAY, {"colors": "MONOCHROME1"}, 1 - GRAY / 4095),
    "8 bits": ((GRAY // 16).astype(np.uint8), {"bits": 8, "colors": "MONOCHROME1"}, 1 - GRAY // 16 / 255),
    "rescaled": (GRAY, RESCALE, GRAY / 4095),
    "windowed": (GRAY, RESCALE | WINDOW, soft_tissue(HOUNSFIELD)),
    "windowed and inverted": (GRAY, RESCALE | WINDOW | {"colors": "MONOCHROME1"}, 1 - soft_tissue(HOUNSFIELD)),
    "negative slope": (GRAY, WINDOW | {"RescaleSlope": -1, "RescaleIntercept": 2000}, soft_tissue(2000.0 - GRAY)),
    "signed": (HOUNSFIELD, {"bits": 16}, (HOUNSFIELD + 32768.0) / 65535),
    "signed and windowed": (HOUNSFIELD, WINDOW | {"bits": 16}, soft_tissue(HOUNSFIELD)),
    "inverse": (GRAY, {"PresentationLUTShape": "INVERSE"}, 1 - GRAY / 4095),
    "inverse, said twice": (GRAY, {"PresentationLUTShape": "INVERSE", "colors": "MONOCHROME1"}, 1 - GRAY / 4095),
    "empty function": (GRAY, RESCALE | WINDOW | {"VOILUTFunction": ""}, soft_tissue(HOUNSFIELD)),
    "no width": (GRAY, {"WindowCenter": 0, "WindowWidth": 0}, GRAY / 4095),
    "width under 1": (GRAY, {"RescaleSlope": 1e-4, "WindowCenter": 0.2, "WindowWidth": 0.4}, (GRAY / 4000).clip(0, 1)),
    "run lengths": (GRAY, {"syntax": "1.2.840.10008.1.2.5"}, GRAY / 4095),
    "color": ((TWELVE_BITS // 16).astype(np.uint8), {"colors": "RGB", "bits": 8}, TWELVE_BITS // 16 / 255),
}


@pytest.mark.parametrize("form", SCANS)
def test_dicom_is_shown_as_the_standard_says(form):
    values, tags, wanted = SCANS[form]
    content = dicom(values, **tags)
    np.testing.assert_allclose(shown_as(content, channels=3 if values.ndim == 3 else 1), wanted, atol=1e-5)
    np.testing.assert_allclose(shown(Item("x", content, 0), None).image, 255 * wanted, atol=0.51)


def lookup_table(entries, bits, first=0, kind="<u2"):
    table = pytest.importorskip("pydicom").Dataset()
    table.add_new("LUTDescriptor", "US", [len(entries), first, bits])
    table.add_new("LUTData", *(("OW", entries.astype(kind).tobytes()) if kind else ("US", entries.tolist())))
    return [table]


RAMP = np.arange(4096)
TABLES = {
    "numbers": ((RAMP // 2, 12, 0, None), GRAY // 2 / 4095),
    "fills 12 of 16 bits": ((RAMP, 16), GRAY / 4095),
    "8 bits": ((RAMP // 16, 8), GRAY // 16 / 255),
    "8 bits, packed": ((RAMP // 16, 8, 0, "u1"), GRAY // 16 / 255),
    "starts late": ((RAMP[:256], 8, 1000), (GRAY - 1000.0).clip(0, 255) / 255),
}


@pytest.mark.parametrize("key", ["VOILUTSequence", "ModalityLUTSequence"])
@pytest.mark.parametrize("form", TABLES)
def test_dicom_with_a_lookup_table(form, key):
    table, wanted = TABLES[form]
    np.testing.assert_allclose(shown_as(dicom(GRAY, **{key: lookup_table(*table)})), wanted, atol=1e-6)


def rewritten(content, syntax, bare=False):
    pydicom = pytest.importorskip("pydicom")
    data, syntax = pydicom.Dataset(pydicom.dcmread(io.BytesIO(content))), pydicom.uid.UID(syntax)
    data.ensure_file_meta()
    if not bare:
        data.preamble, data.file_meta.TransferSyntaxUID = bytes(128), syntax
    encoding = {"implicit_vr": syntax.is_implicit_VR, "little_endian": syntax.is_little_endian}
    pydicom.dcmwrite(file := io.BytesIO(), data, force_encoding=True, **encoding)
    return file.getvalue()


IMPLICIT, LITTLE, BIG = "1.2.840.10008.1.2", "1.2.840.10008.1.2.1", "1.2.840.10008.1.2.2"


@pytest.mark.parametrize(("syntax", "order"), [(LITTLE, "<u2"), (BIG, ">u2")])
def test_a_palette_in_either_byte_order(syntax, order):
    colors, indices, tags = np.random.default_rng(0).integers(0, 65536, (256, 3)), (GRAY // 16).astype(np.uint8), {}
    for name, table in zip(("Red", "Green", "Blue"), colors.T, strict=True):
        tags[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{name}PaletteColorLookupTableData"] = table.astype(order).tobytes()
    content = rewritten(dicom(indices, "PALETTE COLOR", 8, **tags), syntax)
    np.testing.assert_allclose(shown_as(content, channels=3), colors[indices] / 65535, atol=1e-6)


@pytest.mark.parametrize("syntax", [IMPLICIT, LITTLE, BIG])
def test_dicom_without_a_preamble_or_an_extension(tmp_path, syntax):
    write_folder(tmp_path, write=lambda pixels: rewritten(dicom(pixels, bits=8), syntax, bare=True), suffix="")
    (tmp_path / "owl/000").write_bytes(dicom(pictures()[0][0], bits=8)[132:])
    assert contents(tmp_path) == expected()


@pytest.mark.parametrize(("center", "shade"), [(-500, "white"), (9000, "black")])
def test_a_window_that_hides_the_image_gives_way_to_the_users(tmp_path, center, shade):
    content = dicom(GRAY, WindowCenter=center, WindowWidth=400)
    with pytest.raises(Unreadable, match=f"all {shade}.*#min= and #max="):
        shown_as(content)
    np.testing.assert_allclose(shown_as(content, 4095), GRAY / 4095, atol=1e-6)
    assert open_data(f"{write_folder(tmp_path, write=lambda _: content)}#max=4095").first_shape() == (1, *SIZE)


def test_files_with_their_own_slopes_need_one_scale(tmp_path):
    slopes = iter([1, 0.5, 0.25] * 4)

    def write(pixels):
        return dicom((pixels / (slope := next(slopes))).astype(np.uint16), RescaleSlope=slope, RescaleIntercept=0)

    with pytest.raises(InputError, match="share no scale.*#min="):
        read(write_folder(tmp_path, write=write, suffix=".dcm"))
    assert contents(f"{tmp_path}#max=255") == expected()


def bundled(name):
    return Path(pytest.importorskip("pydicom").__file__).parent / "data/test_files" / name


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm"),
        ("MR_small_jp2klossless.dcm", "MR_small.dcm"),
        ("MR_small_bigendian.dcm", "MR_small.dcm"),
        ("SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle.dcm"),
    ],
)
def test_lossless_compressions_give_the_plain_files_pixels(name, plain):
    assert shown(Item("x", bundled(name), 0), None).image == shown(Item("x", bundled(plain), 0), None).image


@pytest.mark.parametrize("values", [GRAY, HOUNSFIELD // 2])
def test_lossless_jpeg_of_twelve_bits(values):
    pydicom = pytest.importorskip("pydicom")
    data = pydicom.dcmread(io.BytesIO(plain := dicom(values)))
    frame = imagecodecs.jpeg8_encode((values & 4095).astype(np.uint16), lossless=True, bitspersample=12)
    data.PixelData, data.file_meta.TransferSyntaxUID = pydicom.encaps.encapsulate([frame]), pydicom.uid.JPEGLosslessSV1
    data.save_as(file := io.BytesIO())
    np.testing.assert_array_equal(shown_as(file.getvalue()), shown_as(plain))


def test_pydicoms_own_files_are_read_as_it_shows_them_or_skipped_with_a_cause():
    pydicom, compared = pytest.importorskip("pydicom"), 0
    for path in sorted(bundled("").glob("*.dcm")):
        with warnings.catch_warnings(action="ignore"):
            try:
                data = pydicom.dcmread(path, force=True)
                wanted = data.pixel_array if int(data.get("NumberOfFrames") or 1) == 1 else None
            except Exception:
                wanted = None
            try:
                found = np.asarray(shown(Item("x", path, 0), None).image)
            except Unreadable as error:
                assert wanted is None and str(error), path.name
            if wanted is None:
                continue
            ends = np.array([0, 2**data.BitsStored - 1]) - data.PixelRepresentation * 2 ** (data.BitsStored - 1)
            if data.PhotometricInterpretation == "PALETTE COLOR":
                wanted, ends = pydicom.pixels.apply_color_lut(wanted, data), [0, 65535]
            elif wanted.ndim == 2:
                wanted = pydicom.pixels.apply_voi_lut(pydicom.pixels.apply_modality_lut(wanted, data), data)
                ends = pydicom.pixels.apply_modality_lut(ends, data)
        np.testing.assert_allclose(found, np.interp(wanted, ends, [0, 255]), atol=1, err_msg=path.name)
        compared += 1
    assert compared >= 40


def test_signed_bytes_in_a_tiff_do_not_wrap(tmp_path):
    write_folder(tmp_path, write=lambda pixels: tiff((pixels - 128.0).astype(np.int8)), suffix=".tif")
    assert contents(tmp_path) == expected()


def test_a_deep_png_is_turned_upright():
    tags = Image.Exif()
    tags[0x0112] = 6
    np.testing.assert_array_equal(read_image(encode(np.rot90(GRAY), exif=tags), "x")[..., 0], GRAY)


def test_a_folder_of_dicom_without_extensions_and_the_users_own_window(tmp_path):
    write_folder(tmp_path, write=lambda pixels: dicom(pixels.astype(np.uint16), bits=16), suffix="")
    assert "#max=255" in read(tmp_path)[1].warnings[0]
    assert contents(tmp_path) == expected()
    write_folder(tmp_path, write=lambda pixels: dicom(pixels.astype(np.uint16), **RESCALE, **WINDOW), suffix="")
    assert contents(f"{tmp_path}#min=-1024#max=-769") == expected()


def test_what_keeps_a_file_from_being_read_is_named(monkeypatch):
    with pytest.raises(Unreadable, match="3 frames"):
        shown_as(dicom(np.stack([GRAY] * 3)))
    lossless = dicom(GRAY, syntax="1.2.840.10008.1.2.4.70")  # but it holds run lengths
    with pytest.raises(Unreadable, match="Unable to decode"):
        shown_as(lossless)
    for module, content, extra in (("pydicom", lossless, "dicom"), ("pillow_heif", b"\0\0\0\x18ftypheic", "heic")):
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(Unreadable, match=rf"pip install '.\[{extra}\]'"):
            shown_as(content)


def test_heic_is_read_upright():
    heif = pytest.importorskip("pillow_heif")
    pixels, tags = np.kron(np.uint8([[20, 90, 160], [230, 160, 20]]), np.ones((32, 32), np.uint8)), Image.Exif()
    tags[0x0112] = 6
    heif.from_pillow(Image.fromarray(np.rot90(pixels)).convert("RGB")).save(
        file := io.BytesIO(), quality=95, exif=tags.tobytes()
    )
    assert np.abs(np.asarray(read_image(file.getvalue(), "x"))[..., 0] - pixels.astype(int)).mean() < 2


def test_images_that_would_be_cropped_again_are_pointed_out(tmp_path):
    images = open_data(write_folder(tmp_path))
    for size, resize, count in ((SIZE, (10,), 1), (SIZE, (8,), 0), ((6, 6), (8,), 0)):
        reader = Reader(images, Preprocess(size, resize=resize))
        list(reader.batches(5, ""))
        assert ["edges are cut off" in note and "--size 8x12" in note for note in reader.warnings] == [True] * count


def test_a_scan_without_a_window_keeps_its_whole_range_for_a_model_of_sixteen_bits(tmp_path):
    images = open_data(write_folder(tmp_path, pictures(1), lambda _: dicom(GRAY, bits=16, **RESCALE), ""))
    for levels, white in ((None, 5119), (Levels(0, 65535), 65535)):
        (batch,) = Reader(images, Preprocess(SIZE, 1, levels=levels)).batches(3, "")
        np.testing.assert_allclose(batch.pixels[0, 0], GRAY / white, atol=1e-6)
