//! A listener's certificate, which is read again whenever its files change.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::RwLock;
use rustls::{
    InconsistentKeys, ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;
use wharfie_model::{BadInput, text::without_bom};

const CHECK_EVERY: Duration = Duration::from_secs(1);

/// What a listener needs to speak HTTPS.
#[derive(Clone)]
pub struct Tls {
    pub(super) acceptor: TlsAcceptor,
    certificate: Arc<Certificate>,
}

#[derive(Debug)]
struct Certificate {
    chain_file: PathBuf,
    key_file: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().clone())
    }
}

impl Tls {
    /// Reads a certificate chain and its private key from PEM files.
    pub fn load(chain_file: &Path, key_file: &Path) -> Result<Self, BadInput> {
        let current = RwLock::new(Arc::new(read(chain_file, key_file).map_err(BadInput::Invalid)?));
        let certificate = Arc::new(Certificate { chain_file: chain_file.into(), key_file: key_file.into(), current });
        let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| BadInput::Invalid(format!("cannot set up TLS: {error}")))?
            .with_no_client_auth()
            .with_cert_resolver(certificate.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), certificate })
    }

    /// Takes up a renewed certificate. While only one of its files has been replaced, the old one serves.
    pub(super) async fn follow_renewals(self) {
        let mut last_fault = None;
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            let files = self.certificate.clone();
            let Ok(read) = tokio::task::spawn_blocking(move || read(&files.chain_file, &files.key_file)).await else {
                return;
            };
            let Certificate { chain_file, current, .. } = &*self.certificate;
            match &read {
                Ok(renewed) if renewed.cert != current.read().cert => {
                    *current.write() = Arc::new(renewed.clone());
                    tracing::info!("serving the renewed certificate in {}", chain_file.display());
                }
                Err(fault) if last_fault.as_ref() != Some(fault) => {
                    tracing::warn!("still serving the old certificate: {fault}");
                }
                _ => {}
            }
            last_fault = read.err();
        }
    }
}

fn read(chain_file: &Path, key_file: &Path) -> Result<CertifiedKey, String> {
    let text = |file: &Path| fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()));
    let (chain, key) = (text(chain_file)?, text(key_file)?);
    let (chain_file, key_file) = (chain_file.display(), key_file.display());
    // The parser's own words could quote a line of the key.
    let chain = CertificateDer::pem_slice_iter(without_bom(&chain)).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty()).ok_or_else(|| {
        format!("{chain_file} holds no readable certificate; give a PEM file, with BEGIN CERTIFICATE in it")
    })?;
    let key = PrivateKeyDer::from_pem_slice(without_bom(&key)).map_err(|_| {
        format!("{key_file} holds no readable private key; give a PEM file of one that has no passphrase")
    })?;
    CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => format!(
            "the key in {key_file} is not that of the first certificate in {chain_file}; \
             give a matching pair, with the server's own certificate first"
        ),
        other => format!("cannot use {chain_file} with {key_file}: {other}"),
    })
}
