//! The authorities that the client trusts, and its handshakes.

use std::{io, path::Path, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tokio::{net::TcpStream, sync::OnceCell};
use tokio_rustls::{TlsConnector, client::TlsStream};
use url::Host;
use wharfie_model::upstream::{CallError, CallFault};

use super::Peer;
use crate::{Settings, StartError};

pub(super) struct Tls {
    extra_roots: RootCertStore,
    /// Made on first use: reading the system's roots takes longer than the rest of start-up.
    connector: OnceCell<TlsConnector>,
}

impl Tls {
    pub fn new(settings: &Settings) -> Result<Self, StartError> {
        let mut extra_roots = RootCertStore::empty();
        for path in &settings.extra_cas {
            add_file(&mut extra_roots, path)
                .map_err(|cause| StartError(format!("cannot use {} as an extra CA: {cause}", path.display())))?;
        }
        Ok(Self { extra_roots, connector: OnceCell::new() })
    }

    pub async fn shake_hands(&self, peer: &Peer, stream: TcpStream) -> Result<TlsStream<TcpStream>, CallError> {
        let shaking = async {
            let name = match &peer.endpoint.host {
                Host::Domain(name) => ServerName::try_from(name.clone()).map_err(io::Error::other)?,
                Host::Ipv4(address) => (*address).into(),
                Host::Ipv6(address) => (*address).into(),
            };
            self.connector.get_or_try_init(|| self.load()).await?.connect(name, stream).await
        };
        shaking.await.map_err(|error| peer.error(CallFault::Tls, explain(&error, peer.origin.is_none())))
    }

    async fn load(&self) -> io::Result<TlsConnector> {
        let system = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?;
        for error in system.errors {
            tracing::warn!("cannot read some of the system's certificate authorities: {error}");
        }
        let mut roots = self.extra_roots.clone();
        roots.add_parsable_certificates(system.certs);
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let mut config = builder.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

fn add_file(roots: &mut RootCertStore, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let (content, before) = (std::fs::read(path)?, roots.len());
    for certificate in CertificateDer::pem_slice_iter(content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content)) {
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
