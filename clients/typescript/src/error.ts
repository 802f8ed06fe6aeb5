/** Every failure of this package. */
export class WorldstoreError extends Error {
  override readonly name = "WorldstoreError";

  /**
   * @param code One of the server's, such as `invalid`, `too_large`, `too_old`, `conflict`
   * and `unavailable`, or else `buffer_full` or `closed`.
   */
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}
