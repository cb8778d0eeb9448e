//! Conductor's names for queues and for the tries of jobs.

use std::{fmt, str::FromStr};

use wharfie_model::{id::JobId, life::Try, limits::NAME_BYTES, name::Name, quoted};

use super::fault::{Fault, Result};

/// Parts a task type from its domain in a queue's name.
const SEPARATOR: &str = "..";
/// Comes before the two hex digits of a byte that a queue's name cannot hold.
const ESCAPE: &str = ".x";

/// A task type, in a domain or in none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub task_type: String,
    pub domain: Option<String>,
}

impl Line {
    pub fn new(task_type: String, domain: Option<String>) -> Self {
        Self { task_type, domain: domain.filter(|domain| !domain.is_empty()) }
    }

    pub fn of(queue: &Name) -> Self {
        match queue.split_once(SEPARATOR).filter(|(_, domain)| !domain.is_empty()) {
            Some((task_type, domain)) => Self::new(unescaped(task_type), Some(unescaped(domain))),
            None => Self::new(unescaped(queue), None),
        }
    }

    pub fn queue(&self) -> Result<Name> {
        let mut name = escaped(&self.task_type);
        name.extend(self.domain.iter().flat_map(|domain| [SEPARATOR.to_owned(), escaped(domain)]));
        // A name cannot start as an escape does.
        if name.starts_with(ESCAPE) {
            name.insert(0, '_');
        }
        name.parse().map_err(|_| {
            Fault::invalid(format!(
                "task type {} makes no queue name; with its domain it must have 1 to {NAME_BYTES} bytes, where each \
                 but an ASCII letter, a digit, `_`, `-` and `.` counts as 4, and not start with `-` or `.`",
                quoted(&self.to_string())
            ))
        })
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.domain.iter().try_for_each(|domain| write!(f, "{domain}:"))?;
        f.write_str(&self.task_type)
    }
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}

fn escaped(text: &str) -> String {
    text.bytes().fold(String::with_capacity(text.len()), |mut name, byte| {
        match is_plain(byte) {
            true => name.push(byte.into()),
            false => name.push_str(&format!("{ESCAPE}{byte:02x}")),
        }
        name
    })
}

fn unescaped(name: &str) -> String {
    let leading_escape = |rest: &str| {
        let digits = rest.strip_prefix(ESCAPE)?.get(..2)?;
        u8::from_str_radix(digits, 16).ok().filter(|byte| !is_plain(*byte) && format!("{byte:02x}") == digits)
    };
    let mut rest = name.strip_prefix('_').filter(|rest| leading_escape(rest).is_some()).unwrap_or(name);
    let mut bytes = Vec::with_capacity(name.len());
    while let Some(first) = rest.bytes().next() {
        let (byte, length) = leading_escape(rest).map_or((first, 1), |byte| (byte, ESCAPE.len() + 2));
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8(bytes).unwrap_or_else(|_| name.to_owned())
}

/// One try of one job, written like `job_01d7f3a2c4000400-0`.
#[derive(Clone, Copy)]
pub struct TaskId(pub JobId, pub Try);

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1.0)
    }
}

impl FromStr for TaskId {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self> {
        let id = text.split_once('-').and_then(|(job, which)| Some(Self(job.parse().ok()?, Try(which.parse().ok()?))));
        id.ok_or_else(|| no_such_task(text))
    }
}

pub fn no_such_task(id: &str) -> Fault {
    Fault::not_found(format!("there is no task {}; pass the `taskId` of a polled task unchanged", quoted(id)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queues_name_gives_back_its_task_type_and_domain() {
        for (task_type, domain, queue) in [
            ("send_email", None, "send_email"),
            ("export.xml", Some("eu"), "export.xml..eu"),
            ("billing:charge", Some("eu west"), "billing.x3acharge..eu.x20west"),
            ("été", Some("é"), "_.xc3.xa9t.xc3.xa9...xc3.xa9"),
            ("a.x41", None, "a.x41"),
        ] {
            let line = Line::new(task_type.into(), domain.map(String::from));
            assert_eq!(line.queue().ok().as_deref(), Some(queue));
            assert_eq!(Line::of(&queue.parse().unwrap()), line);
        }
    }
}
