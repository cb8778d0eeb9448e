//! What a tenant's database may ask of the driver, which trusts its server with the node's memory, stack and time.

use wharfie_model::limits::{SQL_RESULT_BYTES, show_bytes};

/// One exchange, as it is sent. Rows can take more room there than they count for.
const ANSWER_BYTES: u64 = 2 * SQL_RESULT_BYTES as u64;
/// An exchange past this is a large one.
const SMALL_ANSWER_BYTES: u64 = 1 << 20;
/// All that comes before the session is ready, which the driver keeps.
const GREETING_BYTES: u64 = 64 << 10;
/// A message that is looked into. The widest row that PostgreSQL describes takes about half.
const INSPECTED_BYTES: u64 = 256 << 10;
/// The rounds of hashing for a password, which no ceiling on a guest's time counts. PostgreSQL asks for 4,096.
const LOGIN_ROUNDS: u64 = 100_000;
/// The driver keeps each type that it looks up. One may hold the next, and they are freed by recursion.
const TYPES: u64 = 1_000;
/// All that it keeps of types and tables.
const CATALOG_BYTES: u64 = 8 << 20;

const COLUMNS: u8 = b'T';
const LOGIN: u8 = b'R';
const READY: u8 = b'Z';
const ROW: u8 = b'D';
const SETTING: u8 = b'S';
/// How the login message that names the rounds begins.
const SASL_CONTINUE: [u8; 4] = 11_u32.to_be_bytes();

/// What is left of one session's.
pub(super) struct Allowance {
    bytes: u64,
    rounds: u64,
    types: u64,
    catalog_bytes: u64,
    has_begun: bool,
    /// The driver's own look-up that the coming rows answer.
    lookup: Option<Lookup>,
}

#[derive(Clone, Copy, PartialEq)]
enum Lookup {
    Types,
    Tables,
}

/// What to do with a message's body.
#[derive(Debug, PartialEq)]
pub(super) enum Handling {
    Pass,
    Drop,
    /// Pass it once [`Allowance::inspect`] has.
    Inspect,
}

/// Why a session must end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Excess {
    Answer,
    Rounds,
    Catalog,
}

impl Allowance {
    pub fn new() -> Self {
        Self {
            bytes: GREETING_BYTES,
            rounds: LOGIN_ROUNDS,
            types: TYPES,
            catalog_bytes: CATALOG_BYTES,
            has_begun: false,
            lookup: None,
        }
    }

    /// Judges a message by its head.
    pub fn admit(&mut self, kind: u8, length: u64) -> Result<Handling, Excess> {
        spend(&mut self.bytes, length, Excess::Answer)?;
        match (kind, self.lookup) {
            (READY, _) => (self.bytes, self.has_begun, self.lookup) = (ANSWER_BYTES, true, None),
            // The driver would keep every one, and needs only the first few.
            (SETTING, _) if self.has_begun => return Ok(Handling::Drop),
            (COLUMNS | LOGIN, _) if length > INSPECTED_BYTES => return Err(Excess::Answer),
            (COLUMNS | LOGIN, _) => return Ok(Handling::Inspect),
            (ROW, Some(lookup)) => {
                spend(&mut self.catalog_bytes, length, Excess::Catalog)?;
                spend(&mut self.types, u64::from(lookup == Lookup::Types), Excess::Catalog)?;
            }
            _ => {}
        }
        Ok(Handling::Pass)
    }

    /// Whether the exchange that is under way has grown large.
    pub fn is_large(&self) -> bool {
        self.has_begun && ANSWER_BYTES - self.bytes > SMALL_ANSWER_BYTES
    }

    pub fn inspect(&mut self, kind: u8, body: &[u8]) -> Result<(), Excess> {
        if kind == COLUMNS {
            // The driver reads its look-ups by these names. A guest's rows come an exchange after their columns.
            let has = |name: &&[u8]| body.windows(name.len()).any(|part| part == *name);
            let lookups = [(Lookup::Types, &b"record_attributes\0"[..]), (Lookup::Tables, &b"table_oid\0"[..])];
            self.lookup = lookups.iter().find(|(_, name)| has(name)).map(|(lookup, _)| *lookup);
        } else if let Some(fields) = body.strip_prefix(&SASL_CONTINUE) {
            let rounds = fields.rsplit(|byte| *byte == b',').find(|field| field.starts_with(b"i"));
            let rounds = rounds.and_then(|field| str::from_utf8(field).ok()?.strip_prefix("i=")?.parse().ok());
            spend(&mut self.rounds, rounds.ok_or(Excess::Rounds)?, Excess::Rounds)?;
        }
        Ok(())
    }
}

fn spend(left: &mut u64, amount: u64, excess: Excess) -> Result<(), Excess> {
    *left = left.checked_sub(amount).ok_or(excess)?;
    Ok(())
}

impl Excess {
    /// Its SQLSTATE, and its cause and remedy.
    pub fn told(self) -> (&'static str, String) {
        match self {
            Self::Answer => {
                let limit = show_bytes(SQL_RESULT_BYTES);
                ("54000", format!("the answer is past the limit of {limit}; select less at a time"))
            }
            Self::Rounds => (
                "54000",
                format!(
                    "the password takes over {LOGIN_ROUNDS} rounds of hashing; lower `scram_iterations`, and set it again"
                ),
            ),
            // A new session may well do, so this code is one that is retried.
            Self::Catalog => (
                "53400",
                format!(
                    "the session has met over {TYPES} of the database's own types, or {} of its catalog; use fewer",
                    show_bytes(CATALOG_BYTES as usize)
                ),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rounds_of_all_of_a_session_s_logins_count_together() {
        let log_in = |allowance: &mut Allowance, fields: &str| {
            allowance.inspect(LOGIN, &[&SASL_CONTINUE[..], fields.as_bytes()].concat())
        };
        let mut allowance = Allowance::new();
        assert_eq!(log_in(&mut allowance, "r=a,s=Yg==,i=60000"), Ok(()));
        assert_eq!(log_in(&mut allowance, "r=a,s=Yg==,i=60000"), Err(Excess::Rounds));
        for fields in ["i=1,i=200000", "i=1,i:200000", "i=200000x", "r=a"] {
            assert_eq!(log_in(&mut Allowance::new(), fields), Err(Excess::Rounds), "{fields}");
        }
    }

    #[test]
    fn only_the_rows_of_the_driver_s_look_ups_count_as_its_catalog() {
        let mut allowance = Allowance::new();
        let rows = [COLUMNS, READY, COLUMNS].map(|kind| {
            if allowance.admit(kind, 4) == Ok(Handling::Inspect) {
                allowance.inspect(kind, b"table_oid\0").unwrap();
            }
            allowance.admit(ROW, if allowance.has_begun { CATALOG_BYTES } else { 4 })
        });
        assert_eq!(rows, [Ok(Handling::Pass), Ok(Handling::Pass), Err(Excess::Catalog)]);
    }
}
