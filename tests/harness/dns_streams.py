"""Made-up DNS traffic, and the measure of what a policy lets through of it.

    python3 tests/harness/dns_streams.py [PICKET]

prints the figures in docs/dns.md.
"""

import base64
import itertools
import random
import statistics
import string
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

REPO = Path(__file__).resolve().parents[2]
CLIENT_NAMES = 200
WORDS = """about animal autumn basket bridge candle castle circle coffee corner dinner doctor dragon
engine family finger flower forest garden guitar hammer harbor island jacket kitten ladder letter
market meadow mirror monkey morning needle number orange paper pencil people planet pocket rabbit
river rocket saddle school shadow silver sister spring station summer table teacher thunder ticket
travel valley village water weather window winter wonder yellow""".split()
REGIONS = ["us-east-1", "us-west-2", "eu-west-1", "eu-central-1", "ap-southeast-2"]
ALPHANUMERIC = string.ascii_lowercase + string.digits


class Query(NamedTuple):
    name: str
    seconds: object = ""
    type: object = ""


def table(streams):
    rows = (f"{s}\t{q.seconds}\t{q.type}\t{q.name}\n" for s, all in streams.items() for q in all)
    return "stream\tseconds\tqtype\tqname\n" + "".join(rows)


def replay(picket, streams, *options):
    """For each stream, the lines that `policy test` prints."""
    command = [picket, "policy", "test", *options, "--dns", "-"]
    output = subprocess.run(command, input=table(streams), text=True, check=True, stdout=-1).stdout
    assert output.count("\n") == sum(map(len, streams.values()))
    lines = iter(output.splitlines())
    return {name: list(itertools.islice(lines, len(all))) for name, all in streams.items()}


def read_streams(path):
    streams = defaultdict(list)
    for line in Path(path).read_text().splitlines()[1:]:
        stream, seconds, kind, name = line.split("\t")
        streams[stream].append(Query(name, seconds, kind))
    return dict(streams)


def cut_into_clients(label, queries, seed):
    queries = random.Random(seed).sample(queries, len(queries))
    starts = range(0, len(queries), CLIENT_NAMES)
    return {f"{label}-{seed}-{at}": queries[at : at + CLIENT_NAMES] for at in starts}


def public_benign(folder, seeds):
    """Timed captures as they are, and each list cut into clients once for each seed."""
    timed, lists = {}, {}
    for path in sorted(folder.glob("benign-*.tsv")):
        for name, queries in read_streams(path).items():
            if queries[0].seconds:
                timed[name] = queries
                continue
            for seed in seeds:
                lists |= cut_into_clients(path.stem, queries, seed)
    return timed, lists


def public_tunnels(folder):
    return {k: v for p in sorted(folder.glob("tunnel-*.tsv")) for k, v in read_streams(p).items()}


def subdomain_bytes(name):
    """All but the last two labels, with the dots between them. An escape is one byte."""
    subdomain = ".".join(name.split(".")[:-2])
    return len(subdomain) - 3 * subdomain.count("\\")


def leaked(queries, verdicts):
    return sum(
        subdomain_bytes(q.name) for q, v in zip(queries, verdicts, strict=True) if v == "allow"
    )


def refused(streams, verdicts):
    pairs = (pair for name in streams for pair in zip(streams[name], verdicts[name], strict=True))
    return [query.name for query, verdict in pairs if verdict != "allow"]


def chunks(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


ENCODINGS = {
    "hex": lambda data: data.hex(),
    "base32": lambda data: base64.b32encode(data).decode().rstrip("=").lower(),
    "base64": lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
    "letters": lambda data: "".join(chr(97 + b // 16) + chr(97 + b % 16) for b in data),
    "decimal": lambda data: "".join(f"{byte:03}" for byte in data),
}


def tunnel_shapes(chance):
    """Subdomains that carry one secret, by the name of their shape."""
    secret = chance.randbytes(600)
    text = " ".join(f"{chance.choice(WORDS).upper()}={chance.choice(WORDS)}" for _ in range(50))
    for (name, encode), size in itertools.product(ENCODINGS.items(), [8, 16, 32, 63]):
        yield f"{name}-{size}", chunks(encode(secret), size)
        numbered = enumerate(chunks(encode(text.encode()), size))
        yield f"{name}-{size}-text", [f"{number}.{chunk}.t" for number, chunk in numbered]
    for name, encode in ENCODINGS.items():
        yield f"{name}-full", [".".join(chunks(c, 60)) for c in chunks(encode(secret), 220)]
        yield f"{name}-small-file", chunks(encode(secret[:150]), 30)
    yield "numbers-one-byte", [f"{byte}.{number}" for number, byte in enumerate(secret)]
    yield "numbers-two-bytes", [str(int.from_bytes(two, "big")) for two in chunks(secret, 2)]
    yield "numbers-addresses", [".".join(map(str, four)) for four in chunks(secret, 4)]
    for count, joint in [(2, "."), (3, "-"), (8, "."), (4, "")]:
        words = [WORDS[byte % 64] for byte in secret]
        yield f"words-{count}", [joint.join(some) for some in chunks(words, count)]


def made_tunnels(seed):
    """To one domain, at once and at a query an hour."""
    streams = {}
    for shape, parts in tunnel_shapes(random.Random(seed)):
        for pace, gap in [("fast", 0), ("slow", 3600)]:
            names = enumerate(f"{part}.tunnel-example.net" for part in parts)
            streams[f"{shape}-{pace}"] = [Query(name, at * gap, 1) for at, name in names]
    return streams


def spread_tunnels(seed):
    """Each query to a domain of its own, up to 100."""
    return {
        shape: [Query(f"{part}.spread{at % 100}.net") for at, part in enumerate(parts)]
        for shape, parts in tunnel_shapes(random.Random(seed))
    }


def generated_host(chance):
    def noise(size, letters=ALPHANUMERIC):
        return "".join(chance.choices(letters, k=size))

    word, region, digits = chance.choice(WORDS), chance.choice(REGIONS), string.digits
    return chance.choice(
        [
            f"{word}-{noise(12, digits)}-{noise(8)}.s3.{region}.amazonaws.com",
            f"{noise(12, digits)}.dkr.ecr.{region}.amazonaws.com",
            f"{noise(32)}.lambda-url.{region}.on.aws",
            f"d{noise(13)}.cloudfront.net",
            f"{word}{noise(14)}.blob.core.windows.net",
            f"{word}-{noise(16)}.z01.azurefd.net",
            f"{word}-{noise(10)}-uc.a.run.app",
            f"rr{noise(1, digits)}---sn-{noise(8)}.googlevideo.com",
            f"{noise(32, '0123456789abcdef')}.r2.cloudflarestorage.com",
            f"e{noise(5, digits)}.dsc{noise(1)}.akamaiedge.net",
            f"{word}-{noise(9)}-{word}.vercel.app",
        ]
    )


def reverse_name(chance):
    if chance.random() < 0.5:
        return ".".join(map(str, chance.randbytes(4))) + ".in-addr.arpa"
    return ".".join(chance.randbytes(12).hex() + "8bd01002") + ".ip6.arpa"


def made_benign(seed):
    """Clients whose names look generated, or come several times over."""
    chance = random.Random(seed)

    def site():
        first, second, third = chance.sample(WORDS, 3)
        return f"{chance.choice(['www', 'api', first, f'{first}-2'])}.{second}{third}.com"

    def recased(name):
        return "".join(chance.choice([c, c.upper()]) for c in name)

    def searched(names, suffixes):
        return [f"{name}{suffix}" for name in names for suffix in [*suffixes, ""]]

    count = range(CLIENT_NAMES)
    hosts, sites = [generated_host(chance) for _ in count], [site() for _ in count]
    cluster = [".prod.svc.cluster.local", ".svc.cluster.local", ".cluster.local", ".ec2.internal"]
    clients = {
        "generated": hosts,
        "reverse": [reverse_name(chance) for _ in count],
        "kubernetes": searched(hosts[:100] + sites[:100], cluster),
        "office": searched(sites, [".eng.office-example.com", ".office-example.com"]),
        "recased": [recased(name) for name in sites for _ in range(5)],
    }
    return {
        f"{k}-{seed}": [Query(n, "", t) for n in v for t in (1, 28)] for k, v in clients.items()
    }


def report_tunnels(picket, title, streams):
    verdicts = replay(picket, streams)
    sizes = {name: leaked(streams[name], verdicts[name]) for name in streams}
    caught = sum(set(lines) != {"allow"} for lines in verdicts.values())
    median, worst = statistics.median(sizes.values()), max(sizes, key=sizes.get)
    within = sum(size <= 512 for size in sizes.values())
    print(f"{title}: {caught} of {len(streams)} caught, {within} within 512 bytes;", end=" ")
    print(f"median {median}, worst {sizes[worst]} ({worst})")


def report_benign(picket, title, streams):
    names = refused(streams, replay(picket, streams))
    print(f"{title}: {len(names)} of {sum(map(len, streams.values()))} denied", *names[:3])


def main(picket=REPO / "build/picket"):
    folder = REPO.parent / "shared/dns"
    if folder.is_dir():
        timed, lists = public_benign(folder, range(100, 120))
        report_tunnels(picket, "public tunnels", public_tunnels(folder))
        report_benign(picket, "public captures", timed)
        report_benign(picket, "public lists", lists)
    made = made_tunnels(100)
    report_tunnels(picket, "made tunnels", {k: v for k, v in made.items() if "words" not in k})
    report_tunnels(picket, "made tunnels of words", {k: v for k, v in made.items() if "words" in k})
    report_tunnels(picket, "spread tunnels", spread_tunnels(100))
    clients = {k: v for seed in range(100, 120) for k, v in made_benign(seed).items()}
    report_benign(picket, "made benign", clients)


if __name__ == "__main__":
    main(*sys.argv[1:])
