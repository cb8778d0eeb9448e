/** A fault in the author's project. Its message gives the cause and the remedy, and needs no stack. */
export class Failure extends Error {}
