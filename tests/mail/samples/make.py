#!/usr/bin/env python3
"""Writes the mails in this folder. It needs openssl and gpg."""

import mailbox
import struct
import subprocess
import tempfile
from email import message_from_bytes, policy
from email.header import Header
from email.message import EmailMessage, Message
from email.mime.text import MIMEText
from email.mime.nonmultipart import MIMENonMultipart
from email.encoders import encode_base64
from pathlib import Path

HERE = Path(__file__).parent
QUESTION = "Where is parcel 31?"


def addressed(mail: Message, name: str) -> Message:
    mail["From"] = "Ann Lee <ann@example.test>"
    mail["To"] = "desk@example.test"
    mail["Date"] = "Mon, 04 May 2026 08:00:00 +0000"
    mail["Message-ID"] = f"<{name}@example.test>"
    if "Subject" not in mail:
        mail["Subject"] = name
    return mail


def save(name: str, mail: Message) -> None:
    (HERE / f"{name}.eml").write_bytes(addressed(mail, name).as_bytes())


def text(words: str) -> EmailMessage:
    mail = EmailMessage()
    mail.set_content(words)
    return mail


def run(command: str, folder: str, given: bytes = b"") -> bytes:
    return subprocess.run(command.split(), cwd=folder, input=given, capture_output=True, check=True).stdout


def charsets() -> None:
    for charset, words in [
        ("iso-2022-kr", "소포 31은 어디에 있습니까?"),
        ("hz-gb-2312", "包裹 31 在哪里~?"),
        ("cp932", "荷物①はどこですか?"),
    ]:
        mail = MIMENonMultipart("text", "plain", charset=charset)
        mail.set_payload(words.encode(charset))
        encode_base64(mail)
        mail["Subject"] = f"=?{charset}?b?{mail.get_payload().strip()}?="
        save(charset, mail)
    mail = MIMEText(QUESTION)
    mail["Subject"] = Header("Größe und Gewicht " * 6, "utf-8").encode()
    save("long-subject", mail)
    table = text("See the list.")
    table.add_attachment("name,city\n王芳,杭州\n", subtype="csv", charset="gbk", cte="base64", filename="people.csv")
    save("gbk-attachment", table)


def alternatives() -> None:
    for name, plain in [("stub", "Please view this mail in a program that shows HTML."), ("same", f"*{QUESTION}*")]:
        mail = text(plain)
        mail.add_alternative(f"<html><body><p><b>{QUESTION}</b></p></body></html>", subtype="html")
        save(f"alternative-{name}", mail)


def protected() -> None:
    inner = text(QUESTION)
    inner.add_attachment(b"%PDF-1.4\n" * 500, maintype="application", subtype="pdf", filename="order.pdf")
    content = inner.as_bytes(policy=policy.SMTP)
    with tempfile.TemporaryDirectory() as folder:
        run("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=Ann -keyout key -out cert", folder)
        for name, command in [
            ("signed", "-sign -signer cert -inkey key"),
            ("signed-opaque", "-sign -nodetach -signer cert -inkey key"),
            ("signed-streamed", "-sign -nodetach -stream -signer cert -inkey key"),
            ("encrypted", "-encrypt cert"),
        ]:
            save(f"smime-{name}", message_from_bytes(run(f"openssl cms {command}", folder, content)))
        gpg = f"gpg --homedir {folder} --no-symkey-cache --batch --armor --passphrase secret --symmetric"
        armour = run(gpg, folder, content)
        run(f"gpgconf --homedir {folder} --kill gpg-agent", folder)
    save("pgp-inline", text(armour.decode()))
    mail = EmailMessage()
    mail.add_attachment(b"Version: 1\n", maintype="application", subtype="pgp-encrypted")
    mail.add_attachment(armour, maintype="application", subtype="octet-stream", filename="encrypted.asc")
    mail.set_type("multipart/encrypted")
    mail.set_param("protocol", "application/pgp-encrypted")
    save("pgp-encrypted", mail)


def winmail() -> None:
    """Only Outlook writes this format, so it is put together here, after MS-OXTNEF."""

    def attribute(level: int, tag: int, value: bytes) -> bytes:
        return struct.pack("<BII", level, tag, len(value)) + value + struct.pack("<H", sum(value) % 65536)

    def one_property(tag: int, value: bytes) -> bytes:
        return struct.pack("<IIII", 1, tag, 1, len(value)) + value + bytes(-len(value) % 4)

    wrapped = b"\x78\x9f\x3e\x22\x01\x00" + b"".join([
        attribute(1, 0x00089006, struct.pack("<I", 0x10000)),
        attribute(1, 0x00069007, struct.pack("<II", 1252, 0)),
        attribute(1, 0x00069003, one_property(0x10130102, f"<p>{QUESTION} 5 €</p>".encode("cp1252"))),
        attribute(2, 0x00069002, struct.pack("<HiHHI", 1, -1, 0, 0, 0)),
        attribute(2, 0x00018010, b"GROSSE~1.CSV\0"),
        attribute(2, 0x0006800F, b"a,b\r\n"),
        attribute(2, 0x00069005, one_property(0x3707001F, "Größen.csv\0".encode("utf-16-le"))),
    ])
    mail = EmailMessage()
    mail.add_attachment(wrapped, maintype="application", subtype="ms-tnef", filename="winmail.dat")
    save("winmail", mail)


def mbox() -> None:
    path = HERE / "three.mbox"
    path.unlink(missing_ok=True)
    box = mailbox.mbox(path)
    news = text("Our spring offers")
    news["List-Unsubscribe"] = "<https://example.test/leave>"
    for name, mail in [
        ("Parcel", text(f"{QUESTION}\n\nFrom what I hear, it left at 8:00.\nNote: it is urgent.")),
        ("News", news),
        ("Refund", text("Please refund order 12. <script>alert(1)</script>")),
    ]:
        box.add(addressed(mail, name))
    box.close()


for make in charsets, alternatives, protected, winmail, mbox:
    make()
