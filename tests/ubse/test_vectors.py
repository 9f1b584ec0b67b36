"""The client against the bytes that the vendor's own server and client exchanged."""

import pytest

from superpod.ubse import UbseProtocolError, UbseStatusError
from superpod.ubse.codec import Call, encode_request
from testing.vectors import CASES, STATE_CASES, Replay, cases, values, well_formed


@cases(well_formed)
async def test_decodes_to_the_recorded_values(case):
    assert await Replay(case).call() == values(case)


@cases(lambda case: case["status"] != 0)
async def test_an_error_status_is_a_typed_error(case):
    with pytest.raises(UbseStatusError, match=rf"status {case['status']}: \w+") as caught:
        await Replay(case).call()
    assert caught.value.status == case["status"]


@cases(lambda case: case["status"] == 0 and not well_formed(case))
async def test_a_short_body_is_a_protocol_error(case):
    with pytest.raises(UbseProtocolError, match="short reply"):
        await Replay(case).call()


@cases(well_formed)
async def test_sends_the_vendor_clients_request_in_one_write(case):
    replay = Replay(case)
    await replay.call()
    expected = bytes.fromhex(case["request_hex"])
    if case["call"] == "urma_devices":
        expected = expected[:-4] + bytes(4)  # the vendor sends uninitialised memory there
    assert replay.sent == [expected]


def test_there_are_no_operations_but_the_recorded_read_only_ones():
    # Listing the NPUs may start a hardware scan.
    harmless = [case for case in CASES + STATE_CASES if case["call"] != "npu_devices"]
    requests = (bytes.fromhex(case["request_hex"]) for case in harmless)
    assert {call.value for call in Call} == {(request[1], request[3]) for request in requests}
    assert len(Call) == 12


def test_the_npu_probe_never_has_a_body():
    assert len(encode_request(Call.NPU_PROBE, 3)) == len(encode_request(Call.NPU_PROBE)) == 17
