CREATE TABLE public.fsc_dispatches (
    id bigint NOT NULL,
    sent_at timestamp without time zone NOT NULL
);
CREATE SEQUENCE public.fsc_dispatches_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsc_dispatches_id_seq OWNED BY public.fsc_dispatches.id;
CREATE TABLE public.fsc_facts (
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.fsc_flips (
    id bigint NOT NULL,
    scope text,
    is_on boolean NOT NULL,
    made_by text NOT NULL,
    made_at timestamp without time zone NOT NULL,
    note text NOT NULL,
    until timestamp without time zone
);
CREATE SEQUENCE public.fsc_flips_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsc_flips_id_seq OWNED BY public.fsc_flips.id;
CREATE TABLE public.fsc_incidents (
    id bigint NOT NULL,
    subject text NOT NULL,
    kind text NOT NULL,
    repo text,
    workflow text,
    route text NOT NULL,
    title text NOT NULL,
    detail text NOT NULL,
    began_at timestamp without time zone NOT NULL,
    opened_at timestamp without time zone NOT NULL,
    told_at timestamp without time zone,
    closed_at timestamp without time zone
);
CREATE SEQUENCE public.fsc_incidents_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsc_incidents_id_seq OWNED BY public.fsc_incidents.id;
CREATE TABLE public.fsc_outbox (
    id bigint NOT NULL,
    route text NOT NULL,
    event text NOT NULL,
    incident text NOT NULL,
    title text NOT NULL,
    body text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    sent_to text NOT NULL
);
CREATE SEQUENCE public.fsc_outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsc_outbox_id_seq OWNED BY public.fsc_outbox.id;
CREATE TABLE public.fsc_schedules (
    repo text NOT NULL,
    workflow text NOT NULL,
    name text NOT NULL,
    definition text NOT NULL,
    follows boolean NOT NULL,
    next_due_at timestamp without time zone,
    learnt_timeout double precision,
    shown_on boolean,
    shown_at timestamp without time zone
);
CREATE TABLE public.fsc_slots (
    id bigint NOT NULL,
    revision bigint NOT NULL,
    repo text NOT NULL,
    workflow text NOT NULL,
    due_at timestamp without time zone NOT NULL,
    cause text NOT NULL,
    asked_by text,
    request text NOT NULL,
    state text NOT NULL,
    reason text NOT NULL,
    missed boolean NOT NULL,
    not_before timestamp without time zone,
    first_sent_at timestamp without time zone,
    sent_at timestamp without time zone,
    http_status integer,
    unclear_replies integer NOT NULL,
    run_id bigint,
    run_url text,
    attempt integer NOT NULL,
    retries_used integer NOT NULL,
    started_at timestamp without time zone,
    ended_at timestamp without time zone,
    unseen_since timestamp without time zone,
    conclusion text,
    cancelled_by text,
    rival_url text,
    diagnosis text
);
CREATE SEQUENCE public.fsc_slots_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsc_slots_id_seq OWNED BY public.fsc_slots.id;
CREATE TABLE public.fsc_version (
    version_num character varying(32) NOT NULL
);
ALTER TABLE ONLY public.fsc_dispatches ALTER COLUMN id SET DEFAULT nextval('public.fsc_dispatches_id_seq'::regclass);
ALTER TABLE ONLY public.fsc_flips ALTER COLUMN id SET DEFAULT nextval('public.fsc_flips_id_seq'::regclass);
ALTER TABLE ONLY public.fsc_incidents ALTER COLUMN id SET DEFAULT nextval('public.fsc_incidents_id_seq'::regclass);
ALTER TABLE ONLY public.fsc_outbox ALTER COLUMN id SET DEFAULT nextval('public.fsc_outbox_id_seq'::regclass);
ALTER TABLE ONLY public.fsc_slots ALTER COLUMN id SET DEFAULT nextval('public.fsc_slots_id_seq'::regclass);
INSERT INTO public.fsc_dispatches VALUES (19, '2027-01-04 10:09:05');
INSERT INTO public.fsc_dispatches VALUES (20, '2027-01-04 10:09:15');
INSERT INTO public.fsc_dispatches VALUES (21, '2027-01-04 10:10:00');
INSERT INTO public.fsc_dispatches VALUES (22, '2027-01-04 10:10:00');
INSERT INTO public.fsc_dispatches VALUES (23, '2027-01-04 10:10:00');
INSERT INTO public.fsc_dispatches VALUES (24, '2027-01-04 10:10:02');
INSERT INTO public.fsc_facts VALUES ('catalog version', '3');
INSERT INTO public.fsc_facts VALUES ('problems', '{"acme/models":[{"file":"data/github_actions__workflows.csv","line":14,"what":"\"61 * * * *\" has minute 61; minutes run from 0 to 59.","fix":"The fields are minute, hour, day, month and weekday.","severity":"error","repo":"acme/models","workflow":"typo"}],"acme/other":[],"acme/third":[]}');
INSERT INTO public.fsc_facts VALUES ('disabled', '{"acme/models":["off"]}');
INSERT INTO public.fsc_facts VALUES ('github', '{"heard_at":"2027-01-04T10:10:02Z","blocked_until":"2000-01-01T00:00:00Z","serial_until":"2000-01-01T00:00:00Z","strikes":0,"remaining":4930,"limit":5000,"resets_at":"2027-01-04T10:59:05Z","failing_since":"2027-01-04T10:10:02Z","failure":"GitHub answered 503: No server is currently available to service your request.","rejected":false}');
INSERT INTO public.fsc_facts VALUES ('look acme/models/replaces', '"2027-01-04T10:10:02Z"');
INSERT INTO public.fsc_facts VALUES ('beat follow', '{"worked_at":"2027-01-04T10:10:02Z","error":null}');
INSERT INTO public.fsc_facts VALUES ('beat reload', '{"worked_at":"2027-01-04T10:10:02Z","error":null}');
INSERT INTO public.fsc_facts VALUES ('beat dispatch', '{"worked_at":"2027-01-04T10:10:02Z","error":null}');
INSERT INTO public.fsc_facts VALUES ('beat health', '{"worked_at":"2027-01-04T10:10:02Z","error":null}');
INSERT INTO public.fsc_facts VALUES ('cursor mirror', '50');
INSERT INTO public.fsc_facts VALUES ('cursor warehouse', '40');
INSERT INTO public.fsc_facts VALUES ('cursor dbt logs', '30');
INSERT INTO public.fsc_facts VALUES ('failed jobs', '{"warehouse_export":"The warehouse is locked."}');
INSERT INTO public.fsc_facts VALUES ('manifest problems', '[{"file":"target/manifest.json","line":1,"what":"It is cut short.","fix":"Run fsc prepare.","severity":"error","repo":"acme/models","workflow":null}]');
INSERT INTO public.fsc_facts VALUES ('dbt lessons acme/models/good', '{"builds":[["analytics","silver","blocks"]],"asked_with":[["",""]],"runs_read":[[179905674000,1]]}');
INSERT INTO public.fsc_facts VALUES ('vigil', '{"awake_since":"2027-01-04T10:07:35Z","noted_at":"2027-01-04T10:09:35Z","revision":103}');
INSERT INTO public.fsc_facts VALUES ('look acme/models/skips', '"2027-01-04T10:08:00Z"');
INSERT INTO public.fsc_flips VALUES (1, NULL, true, 'START_GHA_TASKS', '2027-01-04 09:59:00', '', NULL);
INSERT INTO public.fsc_flips VALUES (2, 'acme/models/held', false, 'tester', '2027-01-04 09:59:00', 'do not resume', NULL);
INSERT INTO public.fsc_flips VALUES (3, 'acme/other/*', false, 'tester', '2027-01-04 09:59:00', '', '2027-01-04 10:30:00');
INSERT INTO public.fsc_flips VALUES (4, 'acme/other/unclear', true, 'tester', '2027-01-04 09:59:00', '', NULL);
INSERT INTO public.fsc_incidents VALUES (1, 'csv acme/models', 'csv', 'acme/models', NULL, 'FSC_ALERT_URLS', 'The schedules of acme/models have 1 error', 'data/github_actions__workflows.csv:14: "61 * * * *" has minute 61; minutes run from 0 to 59. The fields are minute, hour, day, month and weekday.
What worked before keeps running as it was.', '2027-01-04 09:59:05', '2027-01-04 09:59:05', '2027-01-04 09:59:10', NULL);
INSERT INTO public.fsc_incidents VALUES (2, 'schedule acme/models/off', 'disabled on GitHub', 'acme/models', 'off', 'FSC_ALERT_URLS', 'acme/models/off is disabled on GitHub', 'Enable the workflow on GitHub, or set enabled to false in its row.', '2027-01-04 09:59:05', '2027-01-04 09:59:05', '2027-01-04 09:59:10', NULL);
INSERT INTO public.fsc_incidents VALUES (3, 'schedule acme/models/red', 'failed', 'acme/models', 'red', 'FSC_ALERT_URLS', 'acme/models/red failed', 'The run failed.
Run: http://127.0.0.1/acme/models/actions/runs/179905674001
Due: 2027-01-04 10:00:00 UTC
Job: dbt
Step: Run dbt
Failed in dbt: silver__blocks
Error: Division by zero', '2027-01-04 10:00:40', '2027-01-04 10:00:40', '2027-01-04 10:00:45', NULL);
INSERT INTO public.fsc_incidents VALUES (4, 'downtime', 'notice', NULL, NULL, 'FSC_ALERT_URLS', 'The scheduler was down, and missed 5 slots', 'They belong to 4 schedules, and the first was due at 2027-01-04 10:04:00 UTC. The scheduler is back, and runs each schedule''s newest missed slot, unless that is past its max_late. `fsc history` lists them.', '2027-01-04 10:04:00', '2027-01-04 10:07:35', '2027-01-04 10:07:40', '2027-01-04 10:07:40');
INSERT INTO public.fsc_outbox VALUES (1, 'FSC_ALERT_URLS', 'opened', 'fsc-eface2116cbe1e93765c9294', 'The schedules of acme/models have 1 error', 'data/github_actions__workflows.csv:14: "61 * * * *" has minute 61; minutes run from 0 to 59. The fields are minute, hour, day, month and weekday.
What worked before keeps running as it was.', '2027-01-04 09:59:10', '');
INSERT INTO public.fsc_outbox VALUES (2, 'FSC_ALERT_URLS', 'opened', 'fsc-944cc95e1598b629a9b3a730', 'acme/models/off is disabled on GitHub', 'Enable the workflow on GitHub, or set enabled to false in its row.
Last success: none on record', '2027-01-04 09:59:10', '');
INSERT INTO public.fsc_outbox VALUES (3, 'FSC_ALERT_URLS', 'opened', 'fsc-c525b8b70af69dcf96a83930', 'acme/models/red failed', 'The run failed.
Run: http://127.0.0.1/acme/models/actions/runs/179905674001
Due: 2027-01-04 10:00:00 UTC
Job: dbt
Step: Run dbt
Failed in dbt: silver__blocks
Error: Division by zero
Last success: none on record', '2027-01-04 10:00:45', '');
INSERT INTO public.fsc_outbox VALUES (4, 'FSC_ALERT_URLS', 'notice', 'fsc-74337652249967dd28727af7', 'The scheduler was down, and missed 5 slots', 'They belong to 4 schedules, and the first was due at 2027-01-04 10:04:00 UTC. The scheduler is back, and runs each schedule''s newest missed slot, unless that is past its max_late. `fsc history` lists them.', '2027-01-04 10:07:35', '');
INSERT INTO public.fsc_outbox VALUES (5, 'FSC_ALERT_URLS', 'lapsed', 'fsc-74337652249967dd28727af7', 'Resolved: The scheduler was down, and missed 5 slots', 'It began at 2027-01-04 10:04:00 UTC, 3m 40s ago.', '2027-01-04 10:07:40', '');
INSERT INTO public.fsc_schedules VALUES ('acme/models', 'red', 'models__red', '{"repo":"acme/models","workflow":"red","triggers":[{"cron":"0 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"red.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":5}', false, '2027-01-04 11:00:00', NULL, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/models', 'long', 'models__long', '{"repo":"acme/models","workflow":"long","triggers":[{"cron":"0 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"long.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":7}', false, '2027-01-04 11:00:00', NULL, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/models', 'off', 'models__off', '{"repo":"acme/models","workflow":"off","triggers":[{"cron":"0 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"off.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":11}', false, '2027-01-04 11:00:00', NULL, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/models', 'again', 'models__again', '{"repo":"acme/models","workflow":"again","triggers":[{"cron":"9 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"again.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":1,"timeout":null,"alert_after":1,"owner":null},"line":6}', false, '2027-01-04 11:09:00', NULL, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/models', 'late', 'models__late', '{"repo":"acme/models","workflow":"late","triggers":[{"cron":"4 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"late.yml","enabled":true,"policy":{"max_late":"PT60S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":10}', false, '2027-01-04 11:04:00', NULL, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/models', 'next', 'models__next', '{"repo":"acme/models","workflow":"next","triggers":[{"cron":null,"timezone":"UTC","after":["acme/models","good"],"ref":null,"inputs":{},"dbt":null}],"file":"next.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":4}', true, NULL, 1800, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/models', 'stopped', 'models__stopped', '{"repo":"acme/models","workflow":"stopped","triggers":[{"cron":"8 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"stopped.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":13}', false, '2027-01-04 11:08:00', NULL, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/models', 'skips', 'models__skips', '{"repo":"acme/models","workflow":"skips","triggers":[{"cron":"*/4 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"skips.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"skip","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":8}', false, '2027-01-04 10:12:00', NULL, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/models', 'replaces', 'models__replaces', '{"repo":"acme/models","workflow":"replaces","triggers":[{"cron":"*/5 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"replaces.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"replace","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":9}', false, '2027-01-04 10:15:00', NULL, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/models', 'held', 'models__held', '{"repo":"acme/models","workflow":"held","triggers":[{"cron":"*/5 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"held.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":12}', false, '2027-01-04 10:15:00', NULL, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/other', 'unclear', 'other__unclear', '{"repo":"acme/other","workflow":"unclear","triggers":[{"cron":"10 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"unclear.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":2}', false, '2027-01-04 11:10:00', NULL, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/third', 'waits', 'third__waits', '{"repo":"acme/third","workflow":"waits","triggers":[{"cron":"10 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"waits.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":2}', false, '2027-01-04 11:10:00', NULL, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/models', 'good', 'models__good', '{"repo":"acme/models","workflow":"good","triggers":[{"cron":"*/2 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null},{"cron":"1 10 * * 1","timezone":"UTC","after":null,"ref":null,"inputs":{"mode":"full"},"dbt":null}],"file":"good.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":2}', false, '2027-01-04 10:12:00', 1800, NULL, NULL);
INSERT INTO public.fsc_schedules VALUES ('acme/other', 'idle', 'other__idle', '{"repo":"acme/other","workflow":"idle","triggers":[{"cron":"*/5 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"idle.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":3}', false, '2027-01-04 10:15:00', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (7, 7, 'acme/models', 'held', '2027-01-04 10:00:00', 'schedule', NULL, '{"file":"held.yml"}', 'paused', 'Paused by tester at 2027-01-04 09:59:00 UTC: do not resume', false, NULL, NULL, NULL, NULL, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (8, 8, 'acme/other', 'idle', '2027-01-04 10:00:00', 'schedule', NULL, '{"file":"idle.yml"}', 'paused', 'Paused by tester at 2027-01-04 09:59:00 UTC until 2027-01-04 10:30:00 UTC.', false, NULL, NULL, NULL, NULL, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (6, 20, 'acme/models', 'off', '2027-01-04 10:00:00', 'schedule', NULL, '{"file":"off.yml"}', 'refused', 'GitHub answered 422: Cannot trigger a ''workflow_dispatch'' on a disabled workflow. Enable the workflow on GitHub, or set enabled to false in its row.', false, NULL, '2027-01-04 10:00:00', '2027-01-04 10:00:00', 422, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (3, 23, 'acme/models', 'long', '2027-01-04 10:00:00', 'schedule', NULL, '{"file":"long.yml"}', 'running', '', false, NULL, '2027-01-04 10:00:00', '2027-01-04 10:00:00', 200, 0, 179905674002, 'http://127.0.0.1/acme/models/actions/runs/179905674002', 1, 0, '2027-01-04 10:00:00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (1, 26, 'acme/models', 'good', '2027-01-04 10:00:00', 'schedule', NULL, '{"file":"good.yml"}', 'succeeded', '', false, NULL, '2027-01-04 10:00:00', '2027-01-04 10:00:00', 200, 0, 179905674000, 'http://127.0.0.1/acme/models/actions/runs/179905674000', 1, 0, '2027-01-04 10:00:00', '2027-01-04 10:00:02', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (9, 30, 'acme/models', 'next', '2027-01-04 10:00:10.000001', 'after', 'acme/models/good', '{"file":"next.yml"}', 'succeeded', '', false, NULL, '2027-01-04 10:00:15', '2027-01-04 10:00:15', 200, 0, 179905674005, 'http://127.0.0.1/acme/models/actions/runs/179905674005', 1, 0, '2027-01-04 10:00:15', '2027-01-04 10:00:17', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (2, 32, 'acme/models', 'red', '2027-01-04 10:00:00', 'schedule', NULL, '{"file":"red.yml"}', 'failed', 'The run failed.', false, NULL, '2027-01-04 10:00:00', '2027-01-04 10:00:00', 200, 0, 179905674001, 'http://127.0.0.1/acme/models/actions/runs/179905674001', 1, 0, '2027-01-04 10:00:00', '2027-01-04 10:00:40', NULL, 'failure', NULL, NULL, '{"job":"dbt","step":"Run dbt","error":"Division by zero","failed":["silver__blocks"]}');
INSERT INTO public.fsc_slots VALUES (10, 37, 'acme/models', 'good', '2027-01-04 10:01:00', 'schedule', NULL, '{"file":"good.yml","inputs":{"mode":"full"}}', 'succeeded', '', false, NULL, '2027-01-04 10:01:00', '2027-01-04 10:01:00', 200, 0, 179905674006, 'http://127.0.0.1/acme/models/actions/runs/179905674006', 1, 0, '2027-01-04 10:01:00', '2027-01-04 10:01:02', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (11, 41, 'acme/models', 'next', '2027-01-04 10:01:10.000001', 'after', 'acme/models/good', '{"file":"next.yml"}', 'succeeded', '', false, NULL, '2027-01-04 10:01:15', '2027-01-04 10:01:15', 200, 0, 179905674007, 'http://127.0.0.1/acme/models/actions/runs/179905674007', 1, 0, '2027-01-04 10:01:15', '2027-01-04 10:01:17', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (12, 46, 'acme/models', 'good', '2027-01-04 10:02:00', 'schedule', NULL, '{"file":"good.yml"}', 'succeeded', '', false, NULL, '2027-01-04 10:02:00', '2027-01-04 10:02:00', 200, 0, 179905674008, 'http://127.0.0.1/acme/models/actions/runs/179905674008', 1, 0, '2027-01-04 10:02:00', '2027-01-04 10:02:02', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (13, 50, 'acme/models', 'next', '2027-01-04 10:02:10.000001', 'after', 'acme/models/good', '{"file":"next.yml"}', 'succeeded', '', false, NULL, '2027-01-04 10:02:15', '2027-01-04 10:02:15', 200, 0, 179905674009, 'http://127.0.0.1/acme/models/actions/runs/179905674009', 1, 0, '2027-01-04 10:02:15', '2027-01-04 10:02:17', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (16, 53, 'acme/models', 'good', '2027-01-04 10:04:00', 'schedule', NULL, '{"file":"good.yml"}', 'superseded', 'The scheduler was down, and only the newest missed slot is run.', true, NULL, NULL, NULL, NULL, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (19, 56, 'acme/models', 'held', '2027-01-04 10:05:00', 'schedule', NULL, '{"file":"held.yml"}', 'paused', 'Paused by tester at 2027-01-04 09:59:00 UTC: do not resume', false, NULL, NULL, NULL, NULL, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (20, 57, 'acme/other', 'idle', '2027-01-04 10:05:00', 'schedule', NULL, '{"file":"idle.yml"}', 'paused', 'Paused by tester at 2027-01-04 09:59:00 UTC until 2027-01-04 10:30:00 UTC.', false, NULL, NULL, NULL, NULL, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (14, 58, 'acme/models', 'late', '2027-01-04 10:04:00', 'schedule', NULL, '{"file":"late.yml"}', 'too_late', '3m 35s late, and max_late is 1m. The scheduler was down.', true, NULL, NULL, NULL, NULL, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (15, 66, 'acme/models', 'skips', '2027-01-04 10:04:00', 'schedule', NULL, '{"file":"skips.yml"}', 'overlapped', 'The run of 2027-01-04 10:00:00 UTC was still going, and overlap is skip.', true, NULL, NULL, NULL, NULL, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (17, 67, 'acme/models', 'good', '2027-01-04 10:06:00', 'schedule', NULL, '{"file":"good.yml"}', 'succeeded', '', true, NULL, '2027-01-04 10:07:35', '2027-01-04 10:07:35', 200, 0, 179905674010, 'http://127.0.0.1/acme/models/actions/runs/179905674010', 1, 0, '2027-01-04 10:07:35', '2027-01-04 10:07:37', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (5, 69, 'acme/models', 'replaces', '2027-01-04 10:00:00', 'schedule', NULL, '{"file":"replaces.yml"}', 'superseded', 'Cancelled for a newer slot, because overlap is replace.', false, '2027-01-04 10:09:05', '2027-01-04 10:00:00', '2027-01-04 10:00:00', 200, 0, 179905674004, 'http://127.0.0.1/acme/models/actions/runs/179905674004', 1, 0, '2027-01-04 10:00:00', '2027-01-04 10:07:35', NULL, 'cancelled', 'a newer slot', NULL, NULL);
INSERT INTO public.fsc_slots VALUES (21, 75, 'acme/models', 'next', '2027-01-04 10:07:40.000001', 'after', 'acme/models/good', '{"file":"next.yml"}', 'succeeded', '', false, NULL, '2027-01-04 10:07:45', '2027-01-04 10:07:45', 200, 0, 179905674012, 'http://127.0.0.1/acme/models/actions/runs/179905674012', 1, 0, '2027-01-04 10:07:45', '2027-01-04 10:07:47', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (23, 86, 'acme/models', 'skips', '2027-01-04 10:08:00', 'schedule', NULL, '{"file":"skips.yml"}', 'overlapped', 'The run of 2027-01-04 10:00:00 UTC was still going, and overlap is skip.', false, NULL, NULL, NULL, NULL, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (24, 87, 'acme/models', 'good', '2027-01-04 10:08:00', 'schedule', NULL, '{"file":"good.yml"}', 'succeeded', '', false, NULL, '2027-01-04 10:08:00', '2027-01-04 10:08:00', 200, 0, 179905674014, 'http://127.0.0.1/acme/models/actions/runs/179905674014', 1, 0, '2027-01-04 10:08:00', '2027-01-04 10:08:02', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (25, 91, 'acme/models', 'next', '2027-01-04 10:08:10.000001', 'after', 'acme/models/good', '{"file":"next.yml"}', 'succeeded', '', false, NULL, '2027-01-04 10:08:15', '2027-01-04 10:08:15', 200, 0, 179905674015, 'http://127.0.0.1/acme/models/actions/runs/179905674015', 1, 0, '2027-01-04 10:08:15', '2027-01-04 10:08:17', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (27, 99, 'acme/models', 'good', '2027-01-04 10:09:00.000001', 'manual', 'on-call', '{"file":"good.yml"}', 'succeeded', '', false, NULL, '2027-01-04 10:09:05', '2027-01-04 10:09:05', 200, 0, 179905674017, 'http://127.0.0.1/acme/models/actions/runs/179905674017', 1, 0, '2027-01-04 10:09:05', '2027-01-04 10:09:07', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (28, 103, 'acme/models', 'next', '2027-01-04 10:09:10.000001', 'after', 'acme/models/good', '{"file":"next.yml"}', 'succeeded', '', false, NULL, '2027-01-04 10:09:15', '2027-01-04 10:09:15', 200, 0, 179905674018, 'http://127.0.0.1/acme/models/actions/runs/179905674018', 1, 0, '2027-01-04 10:09:15', '2027-01-04 10:09:17', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (26, 104, 'acme/models', 'again', '2027-01-04 10:09:00', 'schedule', NULL, '{"file":"again.yml"}', 'retrying', 'The run failed. Retry 1 of 1 follows.', false, '2027-01-04 10:10:10', '2027-01-04 10:09:00', '2027-01-04 10:09:00', 200, 0, 179905674016, 'http://127.0.0.1/acme/models/actions/runs/179905674016', 1, 0, '2027-01-04 10:09:00', '2027-01-04 10:09:40', NULL, 'failure', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (33, 111, 'acme/models', 'held', '2027-01-04 10:10:00', 'schedule', NULL, '{"file":"held.yml"}', 'paused', 'Paused by tester at 2027-01-04 09:59:00 UTC: do not resume', false, NULL, NULL, NULL, NULL, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (29, 118, 'acme/other', 'unclear', '2027-01-04 10:10:00', 'schedule', NULL, '{"file":"unclear.yml"}', 'unclear', 'GitHub answered 500: Failed to run workflow dispatch. Looking for its run before sending again.', false, NULL, '2027-01-04 10:10:00', '2027-01-04 10:10:00', 500, 1, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (22, 121, 'acme/models', 'stopped', '2027-01-04 10:08:00', 'schedule', NULL, '{"file":"stopped.yml"}', 'cancelled', 'Cancelled by on-call.', false, '2027-01-04 10:11:26', '2027-01-04 10:08:00', '2027-01-04 10:08:00', 200, 0, 179905674013, 'http://127.0.0.1/acme/models/actions/runs/179905674013', 1, 0, '2027-01-04 10:08:00', '2027-01-04 10:09:56', NULL, 'cancelled', 'on-call', NULL, NULL);
INSERT INTO public.fsc_slots VALUES (35, 127, 'acme/models', 'next', '2027-01-04 10:10:02.000001', 'after', 'acme/models/good', '{"file":"next.yml"}', 'waiting', '', false, NULL, NULL, NULL, NULL, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (4, 129, 'acme/models', 'skips', '2027-01-04 10:00:00', 'schedule', NULL, '{"file":"skips.yml"}', 'running', '', false, NULL, '2027-01-04 10:00:00', '2027-01-04 10:00:00', 200, 0, 179905674003, 'http://127.0.0.1/acme/models/actions/runs/179905674003', 1, 0, '2027-01-04 10:00:00', NULL, NULL, NULL, 'on-call', NULL, NULL);
INSERT INTO public.fsc_slots VALUES (34, 112, 'acme/other', 'idle', '2027-01-04 10:10:00', 'schedule', NULL, '{"file":"idle.yml"}', 'paused', 'Paused by tester at 2027-01-04 09:59:00 UTC until 2027-01-04 10:30:00 UTC.', false, NULL, NULL, NULL, NULL, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (32, 114, 'acme/models', 'replaces', '2027-01-04 10:10:00', 'schedule', NULL, '{"file":"replaces.yml"}', 'waiting', 'Cancelling the run of 2027-01-04 10:05:00 UTC, to replace it.', false, NULL, NULL, NULL, NULL, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (30, 125, 'acme/third', 'waits', '2027-01-04 10:10:00', 'schedule', NULL, '{"file":"waits.yml"}', 'waiting', 'GitHub answered 503: No server is currently available to service your request.', false, '2027-01-04 10:10:04', '2027-01-04 10:10:02', NULL, 503, 0, NULL, NULL, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (31, 126, 'acme/models', 'good', '2027-01-04 10:10:00', 'schedule', NULL, '{"file":"good.yml"}', 'succeeded', '', false, NULL, '2027-01-04 10:10:00', '2027-01-04 10:10:00', 200, 0, 179905674019, 'http://127.0.0.1/acme/models/actions/runs/179905674019', 1, 0, '2027-01-04 10:10:00', '2027-01-04 10:10:02', NULL, 'success', NULL, NULL, NULL);
INSERT INTO public.fsc_slots VALUES (18, 128, 'acme/models', 'replaces', '2027-01-04 10:05:00', 'schedule', NULL, '{"file":"replaces.yml"}', 'superseded', 'Cancelled for a newer slot, because overlap is replace.', true, '2027-01-04 10:11:30', '2027-01-04 10:07:45', '2027-01-04 10:07:45', 200, 0, 179905674011, 'http://127.0.0.1/acme/models/actions/runs/179905674011', 1, 0, '2027-01-04 10:07:45', '2027-01-04 10:10:00', NULL, 'cancelled', 'a newer slot', NULL, NULL);
INSERT INTO public.fsc_version VALUES ('0001');
SELECT pg_catalog.setval('public.fsc_dispatches_id_seq', 24, true);
SELECT pg_catalog.setval('public.fsc_flips_id_seq', 4, true);
SELECT pg_catalog.setval('public.fsc_incidents_id_seq', 4, true);
SELECT pg_catalog.setval('public.fsc_outbox_id_seq', 5, true);
SELECT pg_catalog.setval('public.fsc_slots_id_seq', 35, true);
ALTER TABLE ONLY public.fsc_dispatches
    ADD CONSTRAINT fsc_dispatches_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fsc_facts
    ADD CONSTRAINT fsc_facts_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.fsc_flips
    ADD CONSTRAINT fsc_flips_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fsc_incidents
    ADD CONSTRAINT fsc_incidents_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fsc_outbox
    ADD CONSTRAINT fsc_outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fsc_schedules
    ADD CONSTRAINT fsc_schedules_pkey PRIMARY KEY (repo, workflow);
ALTER TABLE ONLY public.fsc_slots
    ADD CONSTRAINT fsc_slots_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fsc_version
    ADD CONSTRAINT fsc_version_pkc PRIMARY KEY (version_num);
CREATE INDEX fsc_incidents_closed ON public.fsc_incidents USING btree (closed_at);
CREATE INDEX fsc_incidents_subject ON public.fsc_incidents USING btree (subject, closed_at);
CREATE UNIQUE INDEX fsc_schedules_name ON public.fsc_schedules USING btree (name);
CREATE INDEX fsc_schedules_next ON public.fsc_schedules USING btree (next_due_at);
CREATE INDEX fsc_slots_due ON public.fsc_slots USING btree (due_at);
CREATE UNIQUE INDEX fsc_slots_key ON public.fsc_slots USING btree (repo, workflow, due_at);
CREATE UNIQUE INDEX fsc_slots_revision ON public.fsc_slots USING btree (revision);
CREATE INDEX fsc_slots_run ON public.fsc_slots USING btree (run_id);
CREATE INDEX fsc_slots_state ON public.fsc_slots USING btree (state);
