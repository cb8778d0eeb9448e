// The imports that ComponentizeJS binds. `host.ts` and `streams.ts` give them their types.

declare module "wharfie:worker/*";
declare module "wasi:*";
