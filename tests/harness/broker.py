"""A real Apache Kafka broker in KRaft mode on loopback, from the jars of prepare-kafka."""

import os
import secrets
import subprocess
from pathlib import Path

import pytest

from .place import PLACE
from .users import ROOT
from .waiting import LIMIT, wait_for

JARS = Path(os.environ.get("PICKET_CACHE", "/var/cache/picket-tests")) / "kafka" / "jars"
JAVA = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{JARS}/*"]
SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:19094
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{plain},SASL_SSL://{secure},CONTROLLER://127.0.0.1:19094
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
log.dirs={folder}/data
num.partitions=3
offsets.topic.replication.factor=1
log.cleaner.enable=false
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=3000
ssl.keystore.type=PEM
ssl.keystore.location={folder}/server.pem
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_picket="{password}";
"""


class Broker:
    plain = "127.0.0.1:19092"
    secure = "127.0.0.1:19093"

    def __init__(self, folder):
        assert PLACE, "the broker runs only in a seal"
        if not JARS.is_dir():
            pytest.skip("Maven Central is out of reach, so there is no broker")
        self.folder = folder
        self.process = None
        self.password = secrets.token_hex(12)
        self.certificate = folder / "certificate.pem"
        self.settings = folder / "server.properties"
        self._make_certificate()
        places = {"plain": self.plain, "secure": self.secure, "folder": folder}
        self.settings.write_text(SETTINGS.format(**places, password=self.password))
        storage = ["format", "-t", "picket-test-cluster-0Q", "-c", self.settings]
        ROOT.run([*JAVA, "kafka.tools.StorageTool", *storage], check=True)

    def _make_certificate(self):
        key = self.folder / "key.pem"
        request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1".split()
        request += ["-addext", "subjectAltName=IP:127.0.0.1"]
        ROOT.run(["openssl", *request, "-keyout", key, "-out", self.certificate], check=True)
        (self.folder / "server.pem").write_text(key.read_text() + self.certificate.read_text())

    def start(self):
        output = self.folder / "output.txt"
        with open(output, "w") as log:
            self.process = ROOT.popen([*JAVA, "kafka.Kafka", self.settings], stdout=log, stderr=log)

        def ready():
            assert self.process.poll() is None, output.read_text()[-3000:]
            return "Kafka Server started" in output.read_text()

        wait_for(ready, "the broker", 2 * LIMIT)
        return self

    def stop(self, signal=9):
        self.process.send_signal(signal)
        self.process.wait(LIMIT)

    def read(self, topic):
        """The key and value of each message, by kcat. Each partition keeps its order."""
        command = ["kcat", "-C", "-e", "-q", "-b", self.plain, "-t", topic, "-f", r"%k %s\n"]
        with ROOT.popen(command, stderr=subprocess.DEVNULL) as kcat:
            yield from (line.split(" ", 1) for line in kcat.stdout)
        assert kcat.returncode == 0
