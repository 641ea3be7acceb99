from aiokafka.partitioner import murmur2
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from hypothesis import example, given
from hypothesis import strategies as st

from core.strings import Strings
from stream.record_batch import RecordBatch, key_partitions

TS = 1_767_225_600_000
# On each side of the sizes at which a length takes another byte.
strings = st.none() | st.binary(max_size=70) | st.sampled_from([63, 64, 8191, 8192]).map(bytes)


@given(st.lists(st.binary(min_size=1, max_size=40), max_size=20), st.integers(1, 1000))
def test_keys_go_where_kafka_s_own_partitioner_puts_them(keys, partitions):
    expected = [(murmur2(key) & 0x7FFFFFFF) % partitions for key in keys]
    assert key_partitions(keys, partitions).tolist() == expected


@given(st.lists(st.tuples(strings, strings), min_size=1, max_size=5))
@example([(b"key", b"value")] * 8200)
def test_a_batch_is_byte_for_byte_what_aiokafka_would_build(records):
    theirs = DefaultRecordBatchBuilder(2, 0, 0, 7, 3, 11, batch_size=1 << 20)
    for offset, (key, value) in enumerate(records):
        theirs.append(offset, TS, key, value, [])
    ours = RecordBatch(*map(Strings.of, zip(*records, strict=True)), TS)
    ours._set_producer_state(7, 3, 11)
    assert bytes(ours._build()) == theirs.build()
