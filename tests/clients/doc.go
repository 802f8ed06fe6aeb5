// Package clients holds the conformance suite of clients/typescript and clients/python. Each
// test makes the same calls of both, through a small driver program, against worldctl serve.
//
// A client is skipped if its tools are missing, unless CI is true. TypeScript
// needs node, and npm ci in clients/typescript; Python needs python3.
package clients
