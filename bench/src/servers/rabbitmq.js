// A throwaway RabbitMQ at its default settings, with a port mapper of its own.

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { connect } from "amqplib";

import { freePort, startProcess } from "../processes.js";

/** @import { ConfirmChannel } from "amqplib" */
/** @import { Scope } from "../scope.js" */

/** The one on the PATH would switch to the system's user and folders. */
const SERVER = "/usr/lib/rabbitmq/bin/rabbitmq-server";
const CONFIRM_EVERY = 5000;

/**
 * Gives the broker's URL.
 * @param {Scope} scope
 * @param {string} folder
 */
export async function startRabbitMq(scope, folder) {
  if (!existsSync(SERVER)) {
    throw new Error(`${SERVER} was not found: install rabbitmq-server, or leave out this workload`);
  }
  const port = await freePort();
  await writeFile(join(folder, "rabbitmq.conf"), `listeners.tcp.default = 127.0.0.1:${port}\n`);
  const env = {
    PATH: "/usr/bin:/bin",
    LANG: "C.UTF-8",
    HOME: folder,
    ERL_EPMD_ADDRESS: "127.0.0.1",
    ERL_EPMD_PORT: `${await freePort()}`,
    ERL_FLAGS: "-kernel inet_dist_use_interface {127,0,0,1}",
    RABBITMQ_DIST_PORT: `${await freePort()}`,
    RABBITMQ_NODENAME: "rabbit@localhost",
    RABBITMQ_CONF_ENV_FILE: join(folder, "env.conf"),
    RABBITMQ_CONFIG_FILE: join(folder, "rabbitmq.conf"),
    RABBITMQ_ADVANCED_CONFIG_FILE: join(folder, "advanced.config"),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(folder, "plugins"),
    RABBITMQ_MNESIA_BASE: join(folder, "data"),
    RABBITMQ_LOG_BASE: join(folder, "logs"),
    RABBITMQ_LOGS: "-",
    // The script then becomes the broker, which can so be stopped by its id.
    RUNNING_UNDER_SYSTEMD: "true",
  };
  startProcess(scope, "epmd", [], { env, cwd: folder });
  await startProcess(scope, SERVER, [], { env, cwd: folder }).printed(/Server startup complete/);
  return `amqp://127.0.0.1:${port}`;
}

/**
 * Opens a channel, and declares a durable queue.
 * @param {Scope} scope
 * @param {string} url
 * @param {string} queue
 */
export async function openChannel(scope, url, queue) {
  const connection = (await connect(url, { noDelay: true })).on("error", scope.fail);
  scope.defer(() => connection.close());
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue(queue, { durable: true });
  return channel;
}

/**
 * Leaves each payload in `queue` as a persistent message with an id of its own.
 * @param {ConfirmChannel} channel
 * @param {string} queue
 * @param {object[]} payloads
 */
export async function publishAll(channel, queue, payloads) {
  for (let first = 0; first < payloads.length; first += CONFIRM_EVERY) {
    for (const payload of payloads.slice(first, first + CONFIRM_EVERY)) {
      channel.sendToQueue(queue, Buffer.from(JSON.stringify(payload)), {
        persistent: true,
        contentType: "application/json",
        messageId: randomUUID(),
      });
    }
    await channel.waitForConfirms();
  }
}
