// Prints what the guest's `crunch` gives for as many pairs as its argument says.

import { crunch } from "./src/crunch.js";

console.log(crunch(Number(process.argv[2])));
