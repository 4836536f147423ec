package emailtest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/plugins/email"
	"github.com/millrace/millrace/plugins/email/emailtest"
)

func TestAScriptedServerRefusesOneMail(t *testing.T) {
	server := emailtest.Start(t) // pass server.URL() to the sender
	server.OnMail(func(_ context.Context, m emailtest.Mail) emailtest.Reply {
		if m.Subject == "Order 42 paid" {
			return 451 // or emailtest.Drop; block to delay the reply
		}
		return emailtest.Accept
	})
	sender, err := email.New(email.Config{URL: server.URL(), From: "shop@example.com"})
	require.NoError(t, err)
	defer sender.Close()
	to := []string{"customer@example.com"}

	require.ErrorContains(t, sender.Send(t.Context(), email.Message{To: to, Subject: "Order 42 paid", Text: "Thank you."}), "451")
	require.NoError(t, sender.Send(t.Context(), email.Message{To: to, Subject: "Order 43 paid", Text: "Thank you."}))

	mails := server.Accepted() // each with MessageID, Subject, From, To and Raw
	require.Len(t, mails, 1)
	require.Equal(t, "Order 43 paid", mails[0].Subject)
}
