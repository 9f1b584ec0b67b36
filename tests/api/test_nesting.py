import json

import pytest

from superpod.api.nesting import shallow
from superpod.api.resources import ASCEND_JOBS


@pytest.mark.parametrize("value", [{"a": ["[" * 500, '\\"{' * 500, {}], "b": "\\"}, [[]] * 500, 1])
def test_what_is_not_deep_stays(value):
    text = json.dumps(value).encode()
    assert shallow(text) == text


def test_what_is_too_deep_becomes_null():
    deep = b'[{"]":' * 5000 + b"1" + b"}]" * 5000
    kept = b'[{"]":' * 49 + b"[null]" + b"}]" * 49
    assert shallow(b"[%s,2,%s]" % (deep, deep)) == b"[%s,2,%s]" % (kept, kept)


def test_an_ascend_job_with_deep_metadata_in_its_template_is_read():
    template = b'{"metadata":{"x":%s,"labels":{"a":"b"}}}' % (b"[" * 9000 + b"]" * 9000)
    text = b'{"metadata":{"name":"a"},"spec":{"replicaSpecs":{"Worker":{"template":%s}}}}'
    job, problem = ASCEND_JOBS.decode(text % template)
    assert (job.tasks[0].template.metadata.labels, problem) == ({"a": "b"}, None)
