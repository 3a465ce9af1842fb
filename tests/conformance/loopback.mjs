// The suite's servers have no setting for their address, and would listen on every one. Giving
// `listen` a host would make it asynchronous, and the suite reads the port at once.
import { Server } from "node:net";

const { _listen2: bind } = Server.prototype;

/** @param {string | null} _address @param {number} port @param {number} _family */
Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  return bind.call(this, "127.0.0.1", port, 4, ...rest);
};
