"""Random Arrow tables, each beside the rows that a reader must give for it."""

import datetime
import decimal
import math
import random
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

DEPTH = 2
CODECS = ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]
PIECES = [
    "a",
    "NA",
    "null",
    " ",
    ",",
    '"',
    "\n",
    "\r\n",
    "\t",
    "\0",
    "\x1f",
    "é",
    "語",
    "😀",
    "1.0",
]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


@dataclass
class Kind:
    """`draw` gives a value as pyarrow takes it, and as it must be read."""

    type: pa.DataType
    schema: dict
    draw: object


def twice(value):
    return value, value


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 2, 9, 40])))


def integer_kind(rng, dtype):
    limits = np.iinfo(dtype)

    def draw():
        number = rng.choice([limits.min, limits.max, 0, rng.randint(limits.min, limits.max)])
        return number, number if number < 2**63 else str(number)

    return Kind(pa.from_numpy_dtype(dtype), {"type": "integer"}, draw)


def real_kind(rng, dtype):
    def draw():
        number = dtype(rng.choice([0.1, 1.0, math.nan, -math.inf, rng.gauss(0, 100)]))
        shortest = str(number if dtype is np.float64 else np.float32(number))
        return number, float(shortest) if math.isfinite(number) else None

    return Kind(pa.from_numpy_dtype(dtype), {"type": "real"}, draw)


def scalar_kinds(rng, is_nested):
    def blob():
        return rng.choice([(b"plain", "plain"), (b"", ""), (b"\x89PNG", {"bytes": 4})])

    def day():
        value = datetime.date.fromordinal(rng.randrange(700_000, 750_000))
        return value, value.isoformat()

    def price():
        value = decimal.Decimal(rng.randrange(-9999, 9999)).scaleb(-2)
        return value, str(value)

    words = [text(rng) for _ in range(5)]
    return [
        *(
            Kind(kind, {"type": "text"}, lambda: twice(text(rng)))
            # pyarrow cannot write a nested view to Parquet.
            for kind in (
                pa.string(),
                pa.large_string(),
                pa.string() if is_nested else pa.string_view(),
            )
        ),
        *(
            Kind(
                pa.dictionary(index, pa.string()),
                {"type": "text"},
                lambda: twice(rng.choice(words)),
            )
            for index in (pa.int8(), pa.int32())
        ),
        *(integer_kind(rng, dtype) for dtype in INTEGERS),
        *(real_kind(rng, dtype) for dtype in (np.float16, np.float32, np.float64)),
        *(Kind(kind, {"type": "bytes"}, blob) for kind in (pa.binary(), pa.large_binary())),
        Kind(pa.bool_(), {"type": "boolean"}, lambda: twice(rng.random() < 0.5)),
        Kind(pa.null(), {"type": "null"}, lambda: twice(None)),
        Kind(pa.date32(), {"type": "other"}, day),
        Kind(pa.decimal128(9, 2), {"type": "other"}, price),
    ]


def draw_or_null(rng, kind):
    return twice(None) if rng.random() < 0.15 else kind.draw()


def list_kind(rng, item):
    def draw():
        pairs = [draw_or_null(rng, item) for _ in range(rng.choice([0, 1, 2, 7]))]
        return [given for given, _ in pairs], [read for _, read in pairs]

    return Kind(
        rng.choice([pa.list_, pa.large_list])(item.type), item.schema | {"is_list": True}, draw
    )


def map_kind(rng, item):
    def draw():
        pairs = {text(rng): draw_or_null(rng, item) for _ in range(rng.randrange(3))}
        return [(k, v[0]) for k, v in pairs.items()], {k: v[1] for k, v in pairs.items()}

    return Kind(pa.map_(pa.string(), item.type), {"type": "object"}, draw)


def struct_kind(rng, depth):
    names = rng.sample(
        ["a", "a.b", "Text", "text", "_type", "é", "two words", "0"], rng.randint(1, 5)
    )
    fields = {name: random_kind(rng, depth) for name in names}

    def draw():
        pairs = {name: draw_or_null(rng, kind) for name, kind in fields.items()}
        return {k: v[0] for k, v in pairs.items()}, {k: v[1] for k, v in pairs.items()}

    return Kind(
        pa.struct([(name, kind.type) for name, kind in fields.items()]),
        {"type": "object", "fields": {name: kind.schema for name, kind in fields.items()}},
        draw,
    )


def random_kind(rng, depth):
    choice = rng.random() if depth else 1
    if choice < 0.3:
        return (list_kind if choice < 0.25 else map_kind)(rng, random_kind(rng, depth - 1))
    if choice < 0.45:
        return struct_kind(rng, depth - 1)
    return rng.choice(scalar_kinds(rng, is_nested=depth < DEPTH))


def random_table(seed):
    """Returns the table, its schema as ginc describes it, and its rows."""
    rng = random.Random(seed)
    kind = struct_kind(rng, DEPTH)
    pairs = [kind.draw() for _ in range(rng.choice([0, 1, 5, 60, 200]))]
    table = pa.Table.from_pylist([given for given, _ in pairs], pa.schema(list(kind.type)))
    return table, kind.schema["fields"], [read for _, read in pairs]


def write_parquet(rng, table, path, codec):
    """False for the rare table and options that pyarrow cannot write, or cannot read back."""
    try:
        pq.write_table(
            table,
            path,
            compression=codec,
            row_group_size=rng.choice([7, 50, 10_000]),
            data_page_size=rng.choice([64, 1 << 20]),
            write_batch_size=rng.choice([8, 1024]),
            data_page_version=rng.choice(["1.0", "2.0"]),
            use_dictionary=rng.random() < 0.5,
            write_page_checksum=rng.random() < 0.5,
            use_compliant_nested_type=rng.random() < 0.5,
        )
        pq.ParquetFile(path, pre_buffer=False).read(use_threads=False)
    except (pa.ArrowInvalid, pa.ArrowIndexError):
        return False
    return True


def write_every_way(table, stem, seed):
    """Returns the paths. None has an extension that tells its format."""
    rng = random.Random(seed)
    paths = [f"{stem}-{c}" for c in CODECS if write_parquet(rng, table, f"{stem}-{c}", c)]
    for start in (pa.ipc.new_file, pa.ipc.new_stream):
        for codec in (None, "lz4", "zstd"):
            paths.append(f"{stem}-{start.__name__}-{codec}")
            options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
            with start(paths[-1], table.schema, options=options) as writer:
                writer.write_table(table, max_chunksize=rng.choice([7, 50, 10_000]))
    return paths
