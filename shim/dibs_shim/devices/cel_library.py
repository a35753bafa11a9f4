"""Kubernetes' CEL functions for lists, regular expressions, URLs, addresses and formats.

As with quantities, a value of a type that the library lacks travels as bytes. Some names are those that
`cel_text` puts in place of Kubernetes' own.
"""

import base64
import ipaddress
import re
from collections.abc import Callable, Iterable
from datetime import date, datetime
from functools import lru_cache, partial, reduce
from itertools import islice, pairwise
from operator import add
from typing import Any
from urllib.parse import SplitResult, parse_qs, quote, urlsplit

from dibs_shim.devices.cel_types import declare, parses

_IP, _CIDR, _URL, _FORMAT = b"\1ip:", b"\1cidr:", b"\1url:", b"\1format:"
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_Prefix = ipaddress.IPv4Interface | ipaddress.IPv6Interface


def _text(value: bytes, mark: bytes) -> str:
    if not value.startswith(mark):
        raise ValueError(f"a value of type {mark[1:-1].decode()} was expected")
    return value.removeprefix(mark).decode()


# Lists


def _pairs(items: list[Any] | dict[Any, Any]) -> list[list[Any]]:
    return [list(pair) for pair in (items.items() if isinstance(items, dict) else enumerate(items))]


def _merged(maps: list[dict[Any, Any]]) -> dict[Any, Any]:
    merged = {key: value for each in maps for key, value in each.items()}
    if len(merged) < sum(map(len, maps)):
        raise ValueError("a key is inserted twice")
    return merged


def _equal(one: object, other: object) -> bool:
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def _places(within: list[Any] | str, sought: list[Any]) -> list[int]:
    """The first and the last."""
    if isinstance(within, str):
        return [within.find(sought[0]), within.rfind(sought[0])]
    found = [at for at, item in enumerate(within) if _equal(item, sought[0])] or [-1]
    return [found[0], found[-1]]


def _includes(within: object, sought: list[Any]) -> bool:
    return any(_equal(item, sought[0]) for item in (within if isinstance(within, list) else [within]))


def _spelled(values: list[Any]) -> list[Any]:
    (value,) = values
    ours = isinstance(value, bytes | bytearray) and value.startswith((_IP, _CIDR))
    return [value.partition(b":")[2].decode() if ours else value]


# Regular expressions


@lru_cache(maxsize=64)
def _pattern(text: str) -> Any:
    """Python's own could take for ever on a tenant's pattern."""
    import re2

    options = re2.Options()
    options.log_errors, options.max_mem = False, 1 << 20
    try:
        return re2.compile(text, options)
    except re2.error:
        raise ValueError(f"{text!r} is not a regular expression, or is too large") from None


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    return list(islice(_matches(text, pattern), None if most < 0 else most))


def _matches(text: str, pattern: str) -> Iterable[str]:
    """As in Go, an empty match does not count where another has just ended."""
    end = -1
    for found in _pattern(pattern).finditer(text):
        if found.end() != end:
            yield found.group()
        end = found.end()


# URLs


def _url(text: str) -> bytes:
    parts = urlsplit(text)
    bad_host = " " in parts.netloc or not re.fullmatch(r"\d*", _port(parts))
    bad_text = re.search(r"[\x00-\x1f\x7f]", text) or re.search(r"%(?![0-9A-Fa-f]{2})", parts.path)
    if bad_host or bad_text or not (parts.scheme or text.startswith("/")):
        raise ValueError(f"{text!r} is neither an absolute URL nor an absolute path")
    return _URL + text.encode()


def _host(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]


def _port(parts: SplitResult) -> str:
    return _host(parts).rpartition("]")[2].partition(":")[2]


_URL_PARTS: dict[str, Callable[[SplitResult], object]] = {
    "getScheme": lambda parts: parts.scheme,
    "getHost": _host,
    "getHostname": lambda parts: re.sub(r":\d*$", "", _host(parts)).strip("[]"),
    "getPort": _port,
    "getEscapedPath": lambda parts: quote(parts.path, safe="/%$&+,:;=@!'()*[]"),
    "getQuery": lambda parts: parse_qs(parts.query, keep_blank_values=True),
}


def _of_url(read: Callable[[SplitResult], object], value: bytes) -> object:
    return read(urlsplit(_text(value, _URL)))


# Addresses


def _address(value: bytes | str) -> _Address:
    text = value if isinstance(value, str) else _text(value, _IP)
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address) and (address.scope_id or address.ipv4_mapped):
        raise ValueError(f"the address {text!r} has a zone, or is an IPv4 address in IPv6")
    return address


def _prefix(value: bytes | str) -> _Prefix:
    text = value if isinstance(value, str) else _text(value, _CIDR)
    address, _, length = text.partition("/")
    if not re.fullmatch("0|[1-9][0-9]*", length):
        raise ValueError(f"{text!r} is not a CIDR, such as 10.0.0.0/8")
    return ipaddress.ip_interface(f"{_address(address)}/{length}")


def _ip(text: str) -> bytes:
    return _IP + str(_address(text)).encode()


def _cidr(text: str) -> bytes:
    return _CIDR + str(_prefix(text)).encode()


def _contains_cidr(outer: bytes, inner: bytes | str) -> bool:
    network, other = _prefix(outer).network, _prefix(inner)
    return other.ip in network and other.network.prefixlen >= network.prefixlen


def _is_link_local_multicast(address: _Address) -> bool:
    packed = address.packed
    return packed[:3] == b"\xe0\0\0" if address.version == 4 else packed[0] == 0xFF and packed[1] & 0x0F == 2


def _is_global_unicast(address: _Address) -> bool:
    special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not special and str(address) != "255.255.255.255"


_ADDRESS_TESTS: dict[str, Callable[[_Address], bool]] = {
    "isUnspecified": lambda address: address.is_unspecified,
    "isLoopback": lambda address: address.is_loopback,
    "isLinkLocalUnicast": lambda address: address.is_link_local,
    "isLinkLocalMulticast": _is_link_local_multicast,
    "isGlobalUnicast": _is_global_unicast,
}


def _of_address(test: Callable[[_Address], bool], value: bytes) -> bool:
    return test(_address(value))


# Formats

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"


def _like(pattern: str, longest: int = 400) -> Callable[[str], bool]:
    return lambda text: len(text) <= longest and bool(re.fullmatch(pattern, text, re.ASCII))


def _as_prefix(test: Callable[[str], bool]) -> Callable[[str], bool]:
    """Something will be appended, so it may end in a dash."""
    return lambda text: test(re.sub(r".-$", "a", text))


def _is_time(pattern: str, parse: Callable[[str], object]) -> Callable[[str], bool]:
    return lambda text: _like(pattern)(text.upper()) and parses(parse)(text.upper())


_NAMES = {
    "dns1123Label": _like(_LABEL, 63),
    "dns1123Subdomain": _like(_SUBDOMAIN, 253),
    "dns1035Label": _like(rf"(?=[a-z]){_LABEL}", 63),
}
_FORMATS: dict[str, Callable[[str], bool]] = {
    **_NAMES,
    **{f"{name}Prefix": _as_prefix(test) for name, test in _NAMES.items()},
    "qualifiedName": _like(rf"(?:(?=[^/]{{1,253}}/){_SUBDOMAIN}/)?{_NAME}"),
    "labelValue": _like(f"(?:{_NAME})?"),
    "uri": parses(_url),
    "uuid": _like(r"(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"),
    "byte": lambda text: bool(text) and parses(partial(base64.b64decode, validate=True))(text),
    "date": _is_time(r"\d{4}-\d\d-\d\d", date.fromisoformat),
    "datetime": _is_time(r"[-\d]{10}T[:\d]{8}(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)", datetime.fromisoformat),
}


def _format(name: str) -> bytes:
    return _FORMAT + name.encode()


def _problems(value: bytes, text: str) -> list[list[str]]:
    name = _text(value, _FORMAT)
    return [] if _FORMATS[name](text) else [[f"is not a valid {name}"]]


_ANY = ("list", "string", "int", "bool", "double", "bytes")
_global = partial(declare, member=False)

LIBRARY = [
    declare("pairs", "list list, map list", _pairs),
    declare("merged", "list map", _merged),
    declare("placesOf", "list list list, string list list", _places),
    declare("includesAny", ", ".join(f"{kind} list bool" for kind in _ANY), _includes),
    declare("isSorted", "list bool", lambda items: all(a <= b for a, b in pairwise(items))),
    declare("sum", "list dyn", lambda items: reduce(add, items) if items else 0),
    declare("min", "list dyn", min),
    declare("max", "list dyn", max),
    _global("spelled", "list list", _spelled),
    declare("find", "string string string", lambda text, pattern: "".join(_find_all(text, pattern, 1))),
    declare("findAll", "string string list, string string int list", _find_all),
    _global("url", "string bytes", _url),
    _global("isURL", "string bool", parses(_url)),
    *(
        declare(name, "bytes map" if name == "getQuery" else "bytes string", partial(_of_url, read))
        for name, read in _URL_PARTS.items()
    ),
    _global("ip", "string bytes", _ip),
    _global("isIP", "string bool", parses(_ip)),
    _global("ip.isCanonical", "string bool", lambda text: str(_address(text)) == text),
    declare("family", "bytes int", lambda value: _address(value).version),
    *(declare(name, "bytes bool", partial(_of_address, test)) for name, test in _ADDRESS_TESTS.items()),
    _global("cidr", "string bytes", _cidr),
    _global("isCIDR", "string bool", parses(_cidr)),
    declare(
        "containsIP", "bytes bytes bool, bytes string bool", lambda a, b: _address(b) in _prefix(a).network
    ),
    declare("containsCIDR", "bytes bytes bool, bytes string bool", _contains_cidr),
    declare("address", "bytes bytes", lambda value: _ip(str(_prefix(value).ip))),
    declare("masked", "bytes bytes", lambda value: _cidr(str(_prefix(value).network))),
    declare("prefixLength", "bytes int", lambda value: _prefix(value).network.prefixlen),
    *(_global(f"format.{name}", "bytes", partial(_format, name)) for name in _FORMATS),
    _global("format.named", "string list", lambda name: [_format(name)] if name in _FORMATS else []),
    declare("problems", "bytes string list", _problems),
]
