//! The steps that reach upstreams, blobs and folders.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, BufRead, Read, Seek, SeekFrom, Write},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};
use wharfie_sdk::{Body, Context, Result, sql};

const PIECE_BYTES: u64 = 64 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: Option<String>,
    body_bytes: Option<u64>,
    #[serde(default)]
    log: bool,
    #[serde(default)]
    require_success: bool,
}

pub fn call(ctx: &Context, call: Call) -> Result<Value> {
    let mut request = ctx.http().request(call.method.as_deref().unwrap_or("GET"), &call.url);
    for (name, value) in &call.headers {
        request = request.header(name, value);
    }
    if let Some(text) = call.body {
        request = request.body(Body::new("text/plain", text));
    }
    if let Some(length) = call.body_bytes {
        request = request.stream("application/octet-stream", io::repeat(b'x').take(length), Some(length));
    }
    let mut response = request.send()?;
    if call.require_success {
        response = response.error_for_status()?;
    }
    let (status, headers) = (response.status(), BTreeMap::from_iter(response.headers().to_vec()));
    let body = response.text()?;
    if call.log {
        ctx.info(format_args!("{headers:?}"));
        ctx.info(&body);
    }
    Ok(json!({"status": status, "headers": headers, "body": body}))
}

pub fn download(ctx: &Context, url: &str) -> Result<u64> {
    Ok(io::copy(&mut ctx.http().get(url).send()?, &mut io::sink())?)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    upstream: String,
    statement: String,
    #[serde(default)]
    parameters: Vec<Value>,
}

pub fn query(ctx: &Context, query: Query) -> Result<Value> {
    let parameters: Vec<_> = query.parameters.into_iter().map(parameter).collect();
    let found = ctx.sql(&query.upstream).query(&query.statement, parameters)?;
    let columns: Vec<_> = found.columns.into_iter().map(|column| [column.name, column.type_name]).collect();
    let rows = found.rows.into_iter().map(|cells| cells.into_iter().map(cell).collect());
    let rows: Vec<Vec<Value>> = rows.collect::<Result<_>>()?;
    Ok(json!({"columns": columns, "rows": rows, "affected": found.affected}))
}

fn parameter(json: Value) -> sql::Value {
    match json {
        Value::Null => sql::Value::Null,
        Value::Bool(value) => value.into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Into::into),
        Value::String(text) => text.into(),
        other => Vec::<u8>::deserialize(&other["bytes"]).map_or_else(|_| other.into(), Into::into),
    }
}

fn cell(value: sql::Value) -> Result<Value> {
    Ok(match value {
        sql::Value::Null => Value::Null,
        sql::Value::Boolean(value) => value.into(),
        sql::Value::Integer(value) => value.into(),
        sql::Value::Float(value) => value.into(),
        sql::Value::Text(text) => text.into(),
        sql::Value::Bytes(bytes) => json!({"bytes": bytes}),
        sql::Value::Json(text) => serde_json::from_str(&text)?,
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transaction {
    upstream: String,
    statements: Vec<String>,
    end: End,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum End {
    Commit,
    Drop,
    Leak,
}

pub fn transact(ctx: &Context, script: Transaction) -> Result<()> {
    let transaction = ctx.sql(&script.upstream).begin()?;
    for statement in &script.statements {
        transaction.execute(statement, ())?;
    }
    match script.end {
        End::Commit => transaction.commit()?,
        End::Drop => drop(transaction),
        End::Leak => std::mem::forget(transaction),
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewBlob {
    bytes: u64,
    content_type: Option<String>,
    keep_for_ms: Option<u64>,
    state_key: Option<String>,
    /// Outputs the id without its prefix, so that the result does not name the blob.
    #[serde(default)]
    hide: bool,
}

/// Byte `i` of the blob is `i % 251`.
pub fn write_blob(ctx: &Context, blob: NewBlob) -> Result<String> {
    let mut writer = ctx.blobs().create(blob.content_type.as_deref().unwrap_or("application/octet-stream"))?;
    if let Some(ms) = blob.keep_for_ms {
        writer = writer.keep_for(Duration::from_millis(ms));
    }
    let pattern: Vec<u8> = (0..PIECE_BYTES + 251).map(|index| (index % 251) as u8).collect();
    for start in (0..blob.bytes).step_by(PIECE_BYTES as usize) {
        writer.write_all(&pattern[(start % 251) as usize..][..PIECE_BYTES.min(blob.bytes - start) as usize])?;
        writer.flush()?;
    }
    let id = writer.finish()?;
    if let Some(key) = &blob.state_key {
        ctx.state().set(key, &id)?;
    }
    Ok(if blob.hide { id.trim_start_matches("blob_").into() } else { id })
}

pub fn read_blob(ctx: &Context, id: &str, offset: Option<u64>) -> Result<Value> {
    let mut reader = ctx.blobs().open(id)?;
    reader.seek(SeekFrom::Start(offset.unwrap_or(0)))?;
    let (mut read, mut sum) = (0, 0);
    while let piece @ [_, ..] = reader.fill_buf()? {
        let length = piece.len();
        sum += piece.iter().copied().map(u64::from).sum::<u64>();
        read += length as u64;
        reader.consume(length);
    }
    Ok(json!({"size": reader.size(), "content_type": reader.content_type(), "read": read, "sum": sum}))
}

pub fn list_folder(path: &str) -> Result<Vec<String>> {
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}
