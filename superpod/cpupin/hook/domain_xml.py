"""This module writes the pins into a libvirt domain, and leaves all else as it is."""

import itertools
import platform
import re
from collections.abc import Iterable, Sequence

from lxml import etree

from superpod.cpupin.cpulist import MOST_CPUS, as_ranges
from superpod.cpupin.hook.allocation import Threads, assign
from superpod.runtime.errors import UsageError

Element = etree._Element

LARGEST_DOMAIN = 4 * 1024 * 1024
_X86 = ("x86_64", "i686")


def pin(xml: bytes, cores: Sequence[Threads], cache_mode: str) -> bytes:
    """Return the domain with its pins.

    Pinning the result again changes nothing. A bad domain raises `UsageError`, and cores that do
    not suit it raise `RefusalError`.
    """
    domain = _parse(xml)
    if (vcpu := domain.find("vcpu")) is None:
        raise UsageError("the domain has no <vcpu>")
    enabled = _enabled_vcpus(domain, vcpu)
    topology = domain.find("cpu/topology")
    threads = 1 if topology is None else _number(topology.get("threads", "1"), "<topology threads>")
    cpus = assign(cores, len(enabled), threads)
    everywhere = as_ranges(cpu for core in cores for cpu in core)

    vcpu.set("placement", "static")
    vcpu.set("cpuset", everywhere)
    pins = [
        *(_pin("vcpupin", str(c), vcpu=str(v)) for v, c in zip(enabled, cpus, strict=True)),
        _pin("emulatorpin", everywhere),
        *(_pin("iothreadpin", everywhere, iothread=str(n)) for n in _iothreads(domain)),
    ]
    _replace(_section(domain, "cputune"), ("vcpupin", "emulatorpin", "iothreadpin"), pins)

    cpu = _section(domain, "cpu")
    # An emulator cannot pass the host's CPU through. This mode gives all that it can emulate.
    cpu.set("mode", "maximum" if _is_emulated(domain) else "host-passthrough")
    # These describe a named model, and libvirt refuses or ignores them beside these modes.
    if "match" in cpu.attrib:
        del cpu.attrib["match"]
    cache = _cache(domain, cache_mode)
    _replace(cpu, ("model", "vendor", "cache") if cache else ("model", "vendor"), cache)
    return etree.tostring(domain.getroottree(), encoding="utf-8") + b"\n"


def _parse(xml: bytes) -> Element:
    if len(xml) > LARGEST_DOMAIN:
        raise UsageError(f"the domain is larger than the limit of {LARGEST_DOMAIN >> 20} MiB")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False)
    try:
        domain = etree.fromstring(xml, parser)
    except etree.XMLSyntaxError as error:
        raise UsageError(f"the domain is not well-formed XML: {error.msg}") from None
    if domain.getroottree().docinfo.internalDTD is not None:
        raise UsageError("the domain has a DOCTYPE, which libvirt's format does not")
    if domain.tag != "domain":
        raise UsageError(f"the XML is a <{domain.tag!s}>, not a libvirt <domain>")
    return domain


def _number(text: str | None, what: str, least: int = 1) -> int:
    if text and re.fullmatch(r"\s*[0-9]{1,9}\s*", text) and least <= int(text) <= MOST_CPUS:
        return int(text)
    raise UsageError(f"{what} is {(text or '')[:20]!r}, not a number from {least} to {MOST_CPUS}")


def _enabled_vcpus(domain: Element, vcpu: Element) -> list[int]:
    """Return the ids of the enabled vCPUs. With CPU hotplug, <vcpu> is only the maximum."""
    most = _number(vcpu.text, "<vcpu>")
    if listed := domain.findall("vcpus/vcpu"):
        on = (entry for entry in listed if entry.get("enabled") == "yes")
        enabled = sorted({_number(entry.get("id"), "<vcpu id>", least=0) for entry in on})
    else:
        enabled = list(range(_number(vcpu.get("current", vcpu.text), "<vcpu current>")))
    if not enabled:
        raise UsageError("the domain enables no vCPU")
    if enabled[-1] >= most:
        raise UsageError(f"the domain enables vCPU {enabled[-1]}, but <vcpu> is {most}")
    return enabled


def _iothreads(domain: Element) -> list[int]:
    """Return the ids of the I/O threads.

    libvirt gives the lowest unused ids to those that have none.
    """
    count = _number(domain.findtext("iothreads", "0"), "<iothreads>", least=0)
    named = {_number(e.get("id"), "<iothread id>") for e in domain.findall("iothreadids/iothread")}
    unused = (number for number in itertools.count(1) if number not in named)
    return sorted([*named, *itertools.islice(unused, max(0, count - len(named)))])


def _pin(tag: str, cpuset: str, **thread: str) -> Element:
    return etree.Element(tag, {**thread, "cpuset": cpuset})


def _is_emulated(domain: Element) -> bool:
    return domain.get("type") == "qemu"


def _cache(domain: Element, mode: str) -> list[Element]:
    if mode == "auto":
        # libvirt's QEMU driver refuses a <cache> on any other architecture.
        kind = domain.find("os/type")
        architecture = (None if kind is None else kind.get("arch")) or platform.machine()
        # QEMU asks the host's CPU for its caches, which only x86 can answer.
        foreign_host = _is_emulated(domain) and platform.machine() not in _X86
        mode = "passthrough" if architecture in _X86 and not foreign_host else "none"
    if mode == "none":
        return []
    # The same driver wants a level with this mode only, and no other than 3.
    return [etree.Element("cache", {**({"level": "3"} if mode == "emulate" else {}), "mode": mode})]


def _section(domain: Element, tag: str) -> Element:
    """Return the domain's child with this tag, and add it if it is missing."""
    if (section := domain.find(tag)) is None:
        last, section = domain[-1], etree.Element(tag)
        section.tail, last.tail = last.tail, _indentation(domain)
        domain.append(section)
    return section


def _indentation(domain: Element) -> str:
    return domain.text if domain.text and domain.text.isspace() else ""


def _replace(section: Element, tags: Iterable[str], children: Iterable[Element]) -> None:
    """Remove a section's children that have these tags, add the new ones, and indent them."""
    for old in [child for tag in tags for child in section.findall(tag)]:
        section.remove(old)
    section.extend(children)
    if not len(section):
        section.text = None
    elif step := _indentation(section.getroottree().getroot()).rpartition("\n")[2]:
        etree.indent(section, step, level=1)
