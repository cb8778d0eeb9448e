//! The vectors that senders publish.

use axum::http::Request;

use super::*;

const TOLERANCE: Duration = Duration::from_secs(300);
const SLACK_COMMAND: &str = "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&\
    channel_id=G8PSS9T3V&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=&\
    response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN&\
    trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c";

#[derive(Clone)]
struct Vector {
    scheme: Scheme,
    secret: String,
    url: String,
    /// The signature is the last.
    headers: Vec<(&'static str, String)>,
    body: String,
    signed_at: Option<i64>,
}

impl Vector {
    fn new(scheme: Scheme, secret: &str, headers: &[(&'static str, &str)], body: &str) -> Self {
        let signed_at = headers.iter().find(|(name, _)| name.ends_with("timestamp")).map(|(_, at)| at.parse().unwrap());
        let headers = headers.iter().map(|&(name, value)| (name, value.to_owned())).collect();
        Self { scheme, secret: secret.into(), url: "https://a.test/".into(), headers, body: body.into(), signed_at }
    }

    fn twilio(url: &str, body: &str, signature: &str) -> Self {
        let kind = if body.starts_with('{') { "application/json" } else { "application/x-www-form-urlencoded" };
        let headers = [("content-type", kind), ("x-twilio-signature", signature)];
        Self { url: url.into(), ..Self::new(Scheme::Twilio, "12345", &headers, body) }
    }

    fn check_after(&self, seconds: i64) -> Result<(), String> {
        let request =
            self.headers.iter().fold(Request::post(&self.url), |request, (name, value)| request.header(*name, value));
        let head = request.body(()).unwrap().into_parts().0;
        let origin = || Ok(format!("https://{}", head.uri.authority().unwrap()).parse().unwrap());
        let window = (Time((self.signed_at.unwrap_or(0) + seconds) * 1_000_000), TOLERANCE);
        let keys = ["d3Jvbmc=", &self.secret];
        examine(&self.scheme, &head, &keys, window, origin)?.unwrap().confirm(&keys, self.body.clone().into()).map(drop)
    }
}

fn published() -> Vec<Vector> {
    let svix = [
        ("svix-id", "msg_loFOjxBNrRLzqYUf"),
        ("svix-timestamp", "1731705121"),
        ("svix-signature", "v1,rAvfW3dJ/X/qxhsaXPOyyCGmRKsaKWcsNccKXlIktD0="),
    ];
    let standard = [
        ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
        ("webhook-timestamp", "1614265330"),
        ("webhook-signature", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
    ];
    let github = [("x-hub-signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")];
    let slack = [
        ("x-slack-request-timestamp", "1531420618"),
        ("x-slack-signature", "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503"),
    ];
    let like_slack = Scheme::Hmac(Hmac {
        header: slack[1].0.parse().unwrap(),
        prefix: "v0=".into(),
        algorithm: Algorithm::Sha256,
        encoding: Encoding::Hex,
        timestamp: Some((slack[0].0.parse().unwrap(), "v0:{timestamp}:".into())),
    });
    let (ping, slack_secret) = (r#"{"event_type":"ping","data":{"success":true}}"#, "8f742231b10e8888abcd99yyyzzz85a5");
    let call = "CallSid=CA1234567890ABCDE&Caller=%2B14158675310&Digits=1234&From=%2B14158675310&To=%2B18005551212";
    let hashed = "https://mycompany.com/myapp.php?foo=1&bar=2\
                  &bodySHA256=0a1ff7634d9ab3b95db5c9a2dfe9416e41502b283a80c7cf19632632f96e6620";
    vec![
        Vector::new(Scheme::Standard, "whsec_plJ3nmyCDGBKInavdOK15jsl", &svix, ping),
        Vector::new(Scheme::Standard, "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", &standard, r#"{"test": 2432232314}"#),
        Vector::new(Scheme::Github, "It's a Secret to Everybody", &github, "Hello, World!"),
        Vector::new(Scheme::Slack, slack_secret, &slack, SLACK_COMMAND),
        Vector::new(like_slack, slack_secret, &slack, SLACK_COMMAND),
        Vector::twilio("https://example.com/myapp.php?foo=1&bar=2", call, "L/OH5YylLD5NRKLltdqwSvS0BnU="),
        Vector::twilio("https://example.com:8443/myapp.php?foo=1&bar=2", call, "L/OH5YylLD5NRKLltdqwSvS0BnU="),
        Vector::twilio(
            "https://mycompany.com/myapp.php?foo=1&bar=2",
            "Sid=CA123&SidAccount=AC123&Digits=5678&Digits=1234&Digits=1234",
            "IK+Dwps556ElfBT0I3Rgjkr1wJU=",
        ),
        Vector::twilio(hashed, r#"{"property": "value", "boolean": true}"#, "a9nBmqA0ju/hNViExpshrM61xv4="),
    ]
}

/// `text` with each of its bytes changed in turn.
fn variants(text: &str) -> impl Iterator<Item = String> {
    (0..text.len()).map(|at| [&text[..at], if &text[at..=at] == "0" { "4" } else { "0" }, &text[at + 1..]].concat())
}

#[test]
fn published_vectors_verify_and_none_does_with_one_byte_changed() {
    for vector in published() {
        assert_eq!(vector.check_after(0), Ok(()), "{}", vector.body);
        for body in variants(&vector.body) {
            assert!(Vector { body: body.clone(), ..vector.clone() }.check_after(0).is_err(), "{body}");
        }
        for secret in variants(&vector.secret) {
            assert!(Vector { secret: secret.clone(), ..vector.clone() }.check_after(0).is_err(), "{secret}");
        }
        for (index, (name, value)) in vector.headers.iter().enumerate().filter(|(_, (name, _))| *name != "content-type")
        {
            for value in variants(value) {
                let mut changed = vector.clone();
                changed.headers[index].1 = value.clone();
                assert!(changed.check_after(0).is_err(), "{name}: {value}");
            }
        }
    }
}

#[test]
fn a_signed_time_holds_for_the_tolerance_either_way() {
    for vector in published().into_iter().filter(|vector| vector.signed_at.is_some()) {
        assert_eq!((vector.check_after(300), vector.check_after(-300)), (Ok(()), Ok(())));
        assert!(vector.check_after(301).unwrap_err().contains("301 seconds old"));
        assert!(vector.check_after(-301).unwrap_err().contains("301 seconds ahead"));
    }
}

#[test]
fn one_good_signature_in_a_list_is_enough() {
    let mut vector = published().remove(0);
    vector.headers[2].1.insert_str(0, "v1a,AAAA v1,AAAA junk ");
    assert_eq!(vector.check_after(0), Ok(()));
}

#[test]
fn an_empty_secret_counts_as_missing() {
    let names: [Name; 2] = ["NEW", "OLD"].map(|name| name.parse().unwrap());
    let mut values = SecretValues::from([(names[0].clone(), "".into())]);
    assert_eq!(keys(&names, &values), Err(MissingSecret(names[0].clone())));
    values.insert(names[1].clone(), "old".into());
    assert_eq!(keys(&names, &values), Ok(vec!["old"]));
}
