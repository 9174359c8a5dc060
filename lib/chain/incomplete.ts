/** A part of a block is missing, or comes from another fork: what a lagging or load-balanced node does for a while. */
export class IncompleteError extends Error {}
