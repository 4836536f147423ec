package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/mail"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// MailServer is a Mailpit: an SMTP server that keeps every mail it accepts.
type MailServer struct {
	smtpAddr string
	apiAddr  string
	dir      string
	server   *Process
}

// Mail is a message as the server received it, with its parts decoded.
type Mail struct {
	MessageID string // without the angle brackets
	Subject   string
	From      string   // the bare address
	To        []string // bare addresses
	Text      string
	HTML      string
	Headers   mail.Header
}

// StartMailpit starts a mail server, which runs until [MailServer.Close]. args are
// further flags of the mailpit program, such as "--smtp-auth-accept-any".
func StartMailpit(ctx context.Context, args ...string) (*MailServer, error) {
	program, err := findProgram("mailpit")
	if err != nil {
		return nil, err
	}
	m := &MailServer{}
	if m.smtpAddr, err = FreeAddr(); err != nil {
		return nil, err
	}
	if m.apiAddr, err = FreeAddr(); err != nil {
		return nil, err
	}
	if m.dir, err = os.MkdirTemp("", "millrace-mailpit-"); err != nil {
		return nil, err
	}
	m.server = &Process{
		Path: program,
		Args: append([]string{
			"--smtp", m.smtpAddr, "--listen", m.apiAddr,
			"--database", filepath.Join(m.dir, "mail.db"), "--max", "0",
			"--disable-version-check", "--smtp-disable-rdns", "--enable-chaos",
		}, args...),
		LogFile: filepath.Join(m.dir, "mailpit.log"),
		hidden:  []string{"MP_"},
	}
	err = m.server.Start()
	for _, addr := range []string{m.apiAddr, m.smtpAddr} {
		if err == nil {
			err = await(ctx, m.server, listening(addr))
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start Mailpit: %w", err), m.Close())
	}
	return m, nil
}

// Mailpit is [StartMailpit] for this test alone.
func Mailpit(t testing.TB, args ...string) *MailServer {
	t.Helper()
	m, err := StartMailpit(t.Context(), args...)
	mustStart(t, err)
	closeWith(t, m.Close)
	return m
}

// Close kills the server and deletes its files.
func (m *MailServer) Close() error { return errors.Join(m.server.Kill(), os.RemoveAll(m.dir)) }

// WebURL returns the address of the server's pages.
func (m *MailServer) WebURL() string { return "http://" + m.apiAddr }

// SetRefusing makes the server answer every recipient with 550, or accept them again.
func (m *MailServer) SetRefusing(ctx context.Context, on bool) error {
	trigger := map[string]int{"ErrorCode": 550, "Probability": 0}
	if on {
		trigger["Probability"] = 100
	}
	return callJSON(ctx, http.MethodPut, m.WebURL()+"/api/v1/chaos", map[string]any{"Recipient": trigger}, nil)
}

// SMTPAddr returns the host:port of the SMTP listener.
func (m *MailServer) SMTPAddr() string { return m.smtpAddr }

// URL returns the SMTP listener as smtp://host:port.
func (m *MailServer) URL() string { return "smtp://" + m.smtpAddr }

// Messages returns every mail received so far, oldest first. A mail that was
// sent twice is there twice.
func (m *MailServer) Messages(ctx context.Context) ([]Mail, error) {
	// One page holds all, since pages would shift as mail arrives.
	var list struct{ Messages []struct{ ID string } }
	if err := m.get(ctx, "messages?limit=1000000", &list); err != nil {
		return nil, err
	}
	mails := make([]Mail, 0, len(list.Messages))
	for _, entry := range slices.Backward(list.Messages) {
		received, err := m.message(ctx, entry.ID)
		if err != nil {
			return nil, err
		}
		mails = append(mails, received)
	}
	return mails, nil
}

func (m *MailServer) message(ctx context.Context, id string) (Mail, error) {
	var body struct {
		MessageID, Subject, Text, HTML string
		From                           mail.Address
		To                             []mail.Address
	}
	if err := m.get(ctx, "message/"+id, &body); err != nil {
		return Mail{}, err
	}
	received := Mail{
		MessageID: body.MessageID, Subject: body.Subject, From: body.From.Address,
		Text: body.Text, HTML: body.HTML,
	}
	for _, to := range body.To {
		received.To = append(received.To, to.Address)
	}
	err := m.get(ctx, "message/"+id+"/headers", &received.Headers)
	return received, err
}

func (m *MailServer) get(ctx context.Context, path string, into any) error {
	return callJSON(ctx, http.MethodGet, m.WebURL()+"/api/v1/"+path, nil, into)
}
