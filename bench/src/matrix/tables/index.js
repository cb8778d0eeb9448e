import { bridges } from "./bridges.js";
import { queues, workers } from "./crowds.js";
import { features } from "./features.js";
import { interfaces } from "./interfaces.js";
import { languages } from "./languages.js";
import { rabbitmq } from "./rabbitmq.js";
import { stored } from "./stored.js";

/** @type {import("../types.js").Table<any>[]} */
export const TABLES = [interfaces, languages, features, workers, queues, stored, bridges, rabbitmq];
