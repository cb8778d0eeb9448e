// Prints an issuer's public keys, and tokens that are right or wrong in one way each.

import { SignJWT, UnsecuredJWT, exportJWK, generateKeyPair } from "jose";

const now = Math.floor(Date.now() / 1000);
const CLAIMS = { iss: "https://issuer.test", aud: "wharfie", roles: ["send"], exp: now + 3600 };

/** @type {(alg: string, kid: string) => Promise<{ jwk: object, sign: (changes?: object) => Promise<string> }>} */
async function key(alg, kid) {
  const { publicKey, privateKey } = await generateKeyPair(alg);
  return {
    jwk: { ...(await exportJWK(publicKey)), kid, alg, use: "sig" },
    sign: (changes) =>
      new SignJWT({ ...CLAIMS, ...changes }).setProtectedHeader({ alg, kid }).sign(privateKey),
  };
}

const [rsa, curve, edwards, next, impostor] = await Promise.all([
  key("RS256", "rsa"),
  key("ES256", "curve"),
  key("EdDSA", "edwards"),
  key("ES256", "next"),
  key("ES256", "curve"),
]);
const shared = Buffer.alloc(32, "k");
const sharedJwk = { kty: "oct", kid: "shared", k: shared.toString("base64url") };

console.log(
  JSON.stringify({
    keys: [{ kty: "unheard-of" }, sharedJwk, rsa.jwk, curve.jwk, edwards.jwk],
    good: [await rsa.sign(), await curve.sign({ aud: ["other", "wharfie"] }), await edwards.sign()],
    // By the words of the reason that each is refused for.
    bad: {
      "has expired": await rsa.sign({ exp: now - 3600 }),
      "not valid yet": await rsa.sign({ nbf: now + 1800 }),
      "`exp`": await rsa.sign({ exp: undefined }),
      "`aud`": await rsa.sign({ aud: undefined }),
      "another issuer": await rsa.sign({ iss: "https://other.test" }),
      "another audience": await rsa.sign({ aud: "other" }),
      roles: await rsa.sign({ roles: ["read"] }),
      "its signature": await impostor.sign(),
      "does not publish": await next.sign(),
      "not a signed JWT": new UnsecuredJWT(CLAIMS).encode(),
      "shared secret": await new SignJWT(CLAIMS)
        .setProtectedHeader({ alg: "HS256", kid: "shared" })
        .sign(shared),
    },
    next: { key: next.jwk, token: await next.sign() },
  }),
);
