// Package frameworktest tests modules on the real engine, with no server.
//
// [Given] states what an aggregate decides. [Start] runs modules on a SQLite file and
// the embedded transport: each step of the test returns once the app is quiet, so a
// test neither sleeps nor polls. Its clock stands still until [App.Advance], and
// [Redeliver] shows the handlers that cannot bear to run twice.
package frameworktest
