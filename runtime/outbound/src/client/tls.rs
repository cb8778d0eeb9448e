//! The authorities that the client trusts, and its handshakes.

use std::{io, path::Path, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use tokio::{net::TcpStream, sync::OnceCell};
use tokio_rustls::{TlsConnector, client::TlsStream};
use url::Host;
use wharfie_model::{
    text::without_bom,
    upstream::{CallError, CallFault},
};

use super::Peer;
use crate::{Settings, StartError};

/// What a connection is for.
#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    Http,
    Postgres,
    /// With an `sslmode` that asks for encryption and no more.
    UncheckedPostgres,
}

pub(crate) struct Tls {
    extra_roots: RootCertStore,
    /// Made on first use: reading the system's roots takes longer than the rest of start-up.
    connectors: OnceCell<[TlsConnector; 3]>,
}

impl Tls {
    pub fn new(settings: &Settings) -> Result<Self, StartError> {
        let mut extra_roots = RootCertStore::empty();
        for path in &settings.extra_cas {
            add_file(&mut extra_roots, path)
                .map_err(|cause| StartError(format!("cannot use {} as an extra CA: {cause}", path.display())))?;
        }
        Ok(Self { extra_roots, connectors: OnceCell::new() })
    }

    pub async fn shake_hands(
        &self,
        peer: &Peer,
        stream: TcpStream,
        protocol: Protocol,
    ) -> Result<TlsStream<TcpStream>, CallError> {
        let shaking = async {
            let name = match &peer.endpoint.host {
                Host::Domain(name) => ServerName::try_from(name.clone()).map_err(io::Error::other)?,
                Host::Ipv4(address) => (*address).into(),
                Host::Ipv6(address) => (*address).into(),
            };
            self.connectors.get_or_try_init(|| self.load()).await?[protocol as usize].connect(name, stream).await
        };
        shaking.await.map_err(|error| peer.error(CallFault::Tls, explain(&error, peer.origin.is_none())))
    }

    /// One for each [`Protocol`].
    async fn load(&self) -> io::Result<[TlsConnector; 3]> {
        let system = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?;
        for error in system.errors {
            tracing::warn!("cannot read some of the system's certificate authorities: {error}");
        }
        let mut roots = self.extra_roots.clone();
        roots.add_parsable_certificates(system.certs);
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let any_certificate = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let checked = builder.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth();
        let (mut http, mut unchecked) = (checked.clone(), checked.clone());
        http.alpn_protocols = vec![b"http/1.1".to_vec()];
        unchecked.dangerous().set_certificate_verifier(any_certificate);
        // A resumed session is not checked again, so none of these may be offered where a check is wanted.
        unchecked.resumption = rustls::client::Resumption::disabled();
        Ok([http, checked, unchecked].map(|config| Arc::new(config).into()))
    }
}

/// Takes any certificate whose key the server holds.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

fn add_file(roots: &mut RootCertStore, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let (content, before) = (std::fs::read(path)?, roots.len());
    for certificate in CertificateDer::pem_slice_iter(without_bom(&content)) {
        roots.add(certificate?)?;
    }
    if roots.len() == before {
        return Err("it holds no certificate; give a PEM file, with a line -----BEGIN CERTIFICATE-----".into());
    }
    Ok(())
}

fn explain(error: &io::Error, is_host_secret: bool) -> String {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            "has a certificate from an unknown authority; to trust it, start the server with --extra-ca FILE".into()
        }
        Some(rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })) if is_host_secret => {
            "has a certificate for another host".into()
        }
        _ => format!("failed the TLS handshake: {error}"),
    }
}
