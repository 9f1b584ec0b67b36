from google.protobuf.descriptor_pb2 import FileDescriptorSet

from tools.protos import DESCRIPTORS, compile_protos


def test_the_compiled_descriptors_match_the_proto_files(tmp_path):
    compile_protos(tmp_path / "current")
    stored = FileDescriptorSet.FromString(DESCRIPTORS.read_bytes())
    current = FileDescriptorSet.FromString((tmp_path / "current").read_bytes())
    assert stored == current, "run `python -m tools.protos`"
