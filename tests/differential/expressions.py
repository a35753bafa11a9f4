"""Selectors that use Kubernetes' own CEL libraries. Each holds for any GPU, there and in dibs."""

from tests.integration.devices import ATTRIBUTES as A

_URL = "url('https://u@[::1]:80/a b?k=1&k=2')"

ALWAYS = [
    "cel.bind(domain, 'other.io', !has(device.attributes[domain].size))",
    "cel.bind(all, device.capacity, all['other' + '.io'].size() == 0 && !('other.io' in all))",
    "cel.bind(d, device, ['x.io', 'y.io'].all(name, d.attributes[name].size() == 0))",
    "'other.io' in device.attributes || device.attributes['other.io'].size() == 0",
    "device.attributes.other.size() == 0 && device.attributes[?'other.io'].hasValue()",
    "has(device.attributes[device.driver].uuid)",
    "[1, 2, 2].isSorted() && ![2, 1].isSorted() && [1, 2].sum() == 3 && [1.5, 2.0].max() == 2.0",
    "[2, 1].min() == 1 && [1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2",
    "[1].indexOf(2) == -1 && 'abab'.indexOf('b') == 1 && 'abab'.lastIndexOf('b') == 3",
    "'abab'.indexOf('b', 2) == 3 && string(1.5e1) == '15' && string(b'a') == 'a' && string(1u) == '1'",
    "[2, 1, 2].distinct().sort() == lists.range(3).slice(1, 3) && [[1], [2]].flatten().reverse() == [2, 1]",
    f"{A}.uuid.find('^[A-Z]+') == 'GPU' && 'a'.find('b') == ''",
    "'1 22 3'.findAll('[0-9]+') == ['1', '22', '3'] && '1 2'.findAll('[[:digit:]]', 1) == ['1']",
    "'ab'.find('a|ab') == 'a' && 'baab'.findAll('a*') == ['', 'aa', '']",
    "['a', 'b'].all(i, v, i < 2 && v != '') && {'a': 1}.exists(k, v, k == 'a' && v == 1)",
    "[5, 5].existsOne(i, v, i == 1) && [5, 6].transformList(i, v, i > 0, v + i) == [7]",
    "{'a': 1}.transformMap(k, v, v + 1) == {'a': 2}",
    "{'a': 'b'}.transformMapEntry(k, v, {v: k}) == {'b': 'a'}",
    f"{A}.exists(name, value, name == 'type' && value != '')",
    "optional.unwrap([optional.of(1), optional.none()]) == [1] && [optional.of(2)].unwrapOpt() == [2]",
    f"{_URL}.getHost() == '[::1]:80' && {_URL}.getHostname() == '::1' && {_URL}.getPort() == '80'",
    f"{_URL}.getEscapedPath() == '/a%20b' && {_URL}.getQuery()['k'][1] == '2'",
    "url('/a').getScheme() == '' && !isURL('a/b') && !isURL('http://a:b')",
    "isIP('::1') && !isIP('1.2.3.04') && !isIP('::ffff:1.2.3.4') && !isIP('fe80::1%a')",
    "ip('127.0.0.1').isLoopback() && ip('::').isUnspecified() && ip('10.0.0.1').isGlobalUnicast()",
    "ip('224.0.0.1').isLinkLocalMulticast() && ip('fe80::1').isLinkLocalUnicast() && !ip.isCanonical('::A')",
    "cidr('10.0.0.0/8').containsIP('10.1.1.1') && !cidr('10.0.0.0/8').containsIP(ip('::1'))",
    "cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('10.0.0.0/16').containsCIDR(cidr('10.0.0.0/8'))",
    "string(cidr('10.1.1.1/8').masked()) == '10.0.0.0/8' && cidr('10.1.1.1/8').ip() == ip('10.1.1.1')",
    "!isCIDR('10.0.0.0') && cidr('::/9').prefixLength() == 9 && ip('::1').family() == 6",
    "!format.dns1123Label().validate('a-1').hasValue() && format.dns1035Label().validate('1a').hasValue()",
    "!format.dns1123LabelPrefix().validate('a-').hasValue()",
    "!format.qualifiedName().validate('a.io/B').hasValue() && format.byte().validate('a').hasValue()",
    "format.named('date').value().validate('2026-02-30').hasValue() && !format.named('other').hasValue()",
    f"!format.uuid().validate({A}.uuid.substring(4)).hasValue()",
]
