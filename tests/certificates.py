"""A private certificate authority for the sandbox."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOST = "127.0.0.1"


def private_authority(folder):
    """Returns the authority's certificate, and a server's context with a certificate that it signed."""
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    pem, now = serialization.Encoding.PEM, datetime.now(UTC)

    def certify(name, holder, extension):
        names = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("Example CA", name))
        span = now - timedelta(days=1), now + timedelta(days=1)
        builder = x509.CertificateBuilder(*names, holder.public_key(), x509.random_serial_number(), *span)
        builder = builder.add_extension(extension, critical=True)
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(holder.public_key()), False)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
        if holder is authority_key:
            builder = builder.add_extension(x509.KeyUsage(*[False] * 5, True, *[False] * 3), critical=True)
        return builder.add_extension(issuer, False).sign(authority_key, hashes.SHA256()).public_bytes(pem)

    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))])
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "ca.pem").write_bytes(certify("Example CA", authority_key, x509.BasicConstraints(True, None)))
    (folder / "server.pem").write_bytes(certify(HOST, key, address) + secret)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(folder / "server.pem")
    return folder / "ca.pem", context
