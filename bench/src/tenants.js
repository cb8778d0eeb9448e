// Namespaces on one Wharfie, each used through a token of its own.

import { Api } from "./api.js";
import { Connection } from "./http.js";

/** @import { Scope } from "./scope.js" */
/** @import { Server } from "./types.js" */
/** @typedef {{ name: string, open(): Api }} Tenant */

/** Deploys go at the pace of the compiler, which this many at once keep busy. */
const AT_ONCE = 4;

/**
 * Makes a namespace with the default ceilings, and a token that may deploy, enqueue and read in it.
 * @param {Scope} scope
 * @param {Server} server
 * @param {string} name
 * @returns {Promise<Tenant>}
 */
export async function addTenant(scope, server, name) {
  const operator = new Connection(scope, server.origin(), server.token);
  await operator.request(201, "PUT", `/v1/namespaces/${name}`, "{}");
  const wish = JSON.stringify({ name: "bench", actions: ["deploy", "enqueue", "read"] });
  const made = await operator.request(201, "POST", `/ns/${name}/v1/tokens`, wish);
  const { token } = JSON.parse(made.toString());
  operator.close();
  return { name, open: () => new Api(new Connection(scope, server.origin(), token)) };
}

/**
 * Has `use` make requests as `tenant`, on a connection that lasts no longer.
 * @template T
 * @param {Tenant} tenant
 * @param {(api: Api) => Promise<T>} use
 */
export function visit(tenant, use) {
  const api = tenant.open();
  return use(api).finally(() => api.close());
}

/**
 * Makes `count` tenants, and has `furnish` deploy what each one runs.
 * @param {Scope} scope
 * @param {Server} server
 * @param {number} count
 * @param {(api: Api, name: string) => Promise<unknown>} furnish
 */
export async function addTenants(scope, server, count, furnish) {
  /** @type {Tenant[]} */
  const tenants = [];
  let begun = 0;
  async function addSome() {
    while (begun < count) {
      const tenant = await addTenant(scope, server, `tenant-${begun++}`);
      await visit(tenant, (api) => furnish(api, tenant.name));
      tenants.push(tenant);
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, addSome));
  return tenants;
}
