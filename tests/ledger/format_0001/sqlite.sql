BEGIN TRANSACTION;
CREATE TABLE fsc_dispatches (
	id INTEGER NOT NULL, 
	sent_at DATETIME NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "fsc_dispatches" VALUES(8,'2027-01-04 10:09:05.000000');
INSERT INTO "fsc_dispatches" VALUES(9,'2027-01-04 10:09:15.000000');
INSERT INTO "fsc_dispatches" VALUES(10,'2027-01-04 10:10:00.000000');
INSERT INTO "fsc_dispatches" VALUES(11,'2027-01-04 10:10:00.000000');
INSERT INTO "fsc_dispatches" VALUES(12,'2027-01-04 10:10:00.000000');
INSERT INTO "fsc_dispatches" VALUES(13,'2027-01-04 10:10:02.000000');
CREATE TABLE fsc_facts (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "fsc_facts" VALUES('catalog version','3');
INSERT INTO "fsc_facts" VALUES('problems','{"acme/models":[{"file":"data/github_actions__workflows.csv","line":14,"what":"\"61 * * * *\" has minute 61; minutes run from 0 to 59.","fix":"The fields are minute, hour, day, month and weekday.","severity":"error","repo":"acme/models","workflow":"typo"}],"acme/other":[],"acme/third":[]}');
INSERT INTO "fsc_facts" VALUES('disabled','{"acme/models":["off"]}');
INSERT INTO "fsc_facts" VALUES('beat follow','{"worked_at":"2027-01-04T10:10:02Z","error":null}');
INSERT INTO "fsc_facts" VALUES('beat reload','{"worked_at":"2027-01-04T10:10:02Z","error":null}');
INSERT INTO "fsc_facts" VALUES('beat dispatch','{"worked_at":"2027-01-04T10:10:02Z","error":null}');
INSERT INTO "fsc_facts" VALUES('beat health','{"worked_at":"2027-01-04T10:10:02Z","error":null}');
INSERT INTO "fsc_facts" VALUES('vigil','{"awake_since":"2027-01-04T10:07:35Z","noted_at":"2027-01-04T10:09:35Z","revision":103}');
INSERT INTO "fsc_facts" VALUES('github','{"heard_at":"2027-01-04T10:10:02Z","blocked_until":"2000-01-01T00:00:00Z","serial_until":"2000-01-01T00:00:00Z","strikes":0,"remaining":4930,"limit":5000,"resets_at":"2027-01-04T10:59:05Z","failing_since":"2027-01-04T10:10:02Z","failure":"GitHub answered 503: No server is currently available to service your request.","rejected":false}');
INSERT INTO "fsc_facts" VALUES('look acme/models/skips','"2027-01-04T10:08:00Z"');
INSERT INTO "fsc_facts" VALUES('look acme/models/replaces','"2027-01-04T10:10:02Z"');
INSERT INTO "fsc_facts" VALUES('cursor mirror','50');
INSERT INTO "fsc_facts" VALUES('cursor warehouse','40');
INSERT INTO "fsc_facts" VALUES('cursor dbt logs','30');
INSERT INTO "fsc_facts" VALUES('failed jobs','{"warehouse_export":"The warehouse is locked."}');
INSERT INTO "fsc_facts" VALUES('manifest problems','[{"file":"target/manifest.json","line":1,"what":"It is cut short.","fix":"Run fsc prepare.","severity":"error","repo":"acme/models","workflow":null}]');
INSERT INTO "fsc_facts" VALUES('dbt lessons acme/models/good','{"builds":[["analytics","silver","blocks"]],"asked_with":[["",""]],"runs_read":[[179905674000,1]]}');
CREATE TABLE fsc_flips (
	id INTEGER NOT NULL, 
	scope TEXT, 
	is_on BOOLEAN NOT NULL, 
	made_by TEXT NOT NULL, 
	made_at DATETIME NOT NULL, 
	note TEXT NOT NULL, 
	until DATETIME, 
	PRIMARY KEY (id)
);
INSERT INTO "fsc_flips" VALUES(1,NULL,1,'START_GHA_TASKS','2027-01-04 09:59:00.000000','',NULL);
INSERT INTO "fsc_flips" VALUES(2,'acme/models/held',0,'tester','2027-01-04 09:59:00.000000','do not resume',NULL);
INSERT INTO "fsc_flips" VALUES(3,'acme/other/*',0,'tester','2027-01-04 09:59:00.000000','','2027-01-04 10:30:00.000000');
INSERT INTO "fsc_flips" VALUES(4,'acme/other/unclear',1,'tester','2027-01-04 09:59:00.000000','',NULL);
CREATE TABLE fsc_incidents (
	id INTEGER NOT NULL, 
	subject TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	repo TEXT, 
	workflow TEXT, 
	route TEXT NOT NULL, 
	title TEXT NOT NULL, 
	detail TEXT NOT NULL, 
	began_at DATETIME NOT NULL, 
	opened_at DATETIME NOT NULL, 
	told_at DATETIME, 
	closed_at DATETIME, 
	PRIMARY KEY (id)
);
INSERT INTO "fsc_incidents" VALUES(1,'csv acme/models','csv','acme/models',NULL,'FSC_ALERT_URLS','The schedules of acme/models have 1 error','data/github_actions__workflows.csv:14: "61 * * * *" has minute 61; minutes run from 0 to 59. The fields are minute, hour, day, month and weekday.
What worked before keeps running as it was.','2027-01-04 09:59:05.000000','2027-01-04 09:59:05.000000','2027-01-04 09:59:10.000000',NULL);
INSERT INTO "fsc_incidents" VALUES(2,'schedule acme/models/off','disabled on GitHub','acme/models','off','FSC_ALERT_URLS','acme/models/off is disabled on GitHub','Enable the workflow on GitHub, or set enabled to false in its row.','2027-01-04 09:59:05.000000','2027-01-04 09:59:05.000000','2027-01-04 09:59:10.000000',NULL);
INSERT INTO "fsc_incidents" VALUES(3,'schedule acme/models/red','failed','acme/models','red','FSC_ALERT_URLS','acme/models/red failed','The run failed.
Run: http://127.0.0.1/acme/models/actions/runs/179905674001
Due: 2027-01-04 10:00:00 UTC
Job: dbt
Step: Run dbt
Failed in dbt: silver__blocks
Error: Division by zero','2027-01-04 10:00:40.000000','2027-01-04 10:00:40.000000','2027-01-04 10:00:45.000000',NULL);
INSERT INTO "fsc_incidents" VALUES(4,'downtime','notice',NULL,NULL,'FSC_ALERT_URLS','The scheduler was down, and missed 5 slots','They belong to 4 schedules, and the first was due at 2027-01-04 10:04:00 UTC. The scheduler is back, and runs each schedule''s newest missed slot, unless that is past its max_late. `fsc history` lists them.','2027-01-04 10:04:00.000000','2027-01-04 10:07:35.000000','2027-01-04 10:07:40.000000','2027-01-04 10:07:40.000000');
CREATE TABLE fsc_outbox (
	id INTEGER NOT NULL, 
	route TEXT NOT NULL, 
	event TEXT NOT NULL, 
	incident TEXT NOT NULL, 
	title TEXT NOT NULL, 
	body TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	sent_to TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "fsc_outbox" VALUES(1,'FSC_ALERT_URLS','opened','fsc-eface2116cbe1e93765c9294','The schedules of acme/models have 1 error','data/github_actions__workflows.csv:14: "61 * * * *" has minute 61; minutes run from 0 to 59. The fields are minute, hour, day, month and weekday.
What worked before keeps running as it was.','2027-01-04 09:59:10.000000','');
INSERT INTO "fsc_outbox" VALUES(2,'FSC_ALERT_URLS','opened','fsc-944cc95e1598b629a9b3a730','acme/models/off is disabled on GitHub','Enable the workflow on GitHub, or set enabled to false in its row.
Last success: none on record','2027-01-04 09:59:10.000000','');
INSERT INTO "fsc_outbox" VALUES(3,'FSC_ALERT_URLS','opened','fsc-c525b8b70af69dcf96a83930','acme/models/red failed','The run failed.
Run: http://127.0.0.1/acme/models/actions/runs/179905674001
Due: 2027-01-04 10:00:00 UTC
Job: dbt
Step: Run dbt
Failed in dbt: silver__blocks
Error: Division by zero
Last success: none on record','2027-01-04 10:00:45.000000','');
INSERT INTO "fsc_outbox" VALUES(4,'FSC_ALERT_URLS','notice','fsc-74337652249967dd28727af7','The scheduler was down, and missed 5 slots','They belong to 4 schedules, and the first was due at 2027-01-04 10:04:00 UTC. The scheduler is back, and runs each schedule''s newest missed slot, unless that is past its max_late. `fsc history` lists them.','2027-01-04 10:07:35.000000','');
INSERT INTO "fsc_outbox" VALUES(5,'FSC_ALERT_URLS','lapsed','fsc-74337652249967dd28727af7','Resolved: The scheduler was down, and missed 5 slots','It began at 2027-01-04 10:04:00 UTC, 3m 40s ago.','2027-01-04 10:07:40.000000','');
CREATE TABLE fsc_schedules (
	repo TEXT NOT NULL, 
	workflow TEXT NOT NULL, 
	name TEXT NOT NULL, 
	definition TEXT NOT NULL, 
	follows BOOLEAN NOT NULL, 
	next_due_at DATETIME, 
	learnt_timeout FLOAT, 
	shown_on BOOLEAN, 
	shown_at DATETIME, 
	PRIMARY KEY (repo, workflow)
);
INSERT INTO "fsc_schedules" VALUES('acme/models','good','models__good','{"repo":"acme/models","workflow":"good","triggers":[{"cron":"*/2 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null},{"cron":"1 10 * * 1","timezone":"UTC","after":null,"ref":null,"inputs":{"mode":"full"},"dbt":null}],"file":"good.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":2}',0,'2027-01-04 10:12:00.000000',1800.0,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/models','next','models__next','{"repo":"acme/models","workflow":"next","triggers":[{"cron":null,"timezone":"UTC","after":["acme/models","good"],"ref":null,"inputs":{},"dbt":null}],"file":"next.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":4}',1,NULL,1800.0,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/models','red','models__red','{"repo":"acme/models","workflow":"red","triggers":[{"cron":"0 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"red.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":5}',0,'2027-01-04 11:00:00.000000',NULL,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/models','again','models__again','{"repo":"acme/models","workflow":"again","triggers":[{"cron":"9 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"again.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":1,"timeout":null,"alert_after":1,"owner":null},"line":6}',0,'2027-01-04 11:09:00.000000',NULL,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/models','long','models__long','{"repo":"acme/models","workflow":"long","triggers":[{"cron":"0 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"long.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":7}',0,'2027-01-04 11:00:00.000000',NULL,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/models','skips','models__skips','{"repo":"acme/models","workflow":"skips","triggers":[{"cron":"*/4 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"skips.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"skip","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":8}',0,'2027-01-04 10:12:00.000000',NULL,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/models','replaces','models__replaces','{"repo":"acme/models","workflow":"replaces","triggers":[{"cron":"*/5 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"replaces.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"replace","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":9}',0,'2027-01-04 10:15:00.000000',NULL,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/models','late','models__late','{"repo":"acme/models","workflow":"late","triggers":[{"cron":"4 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"late.yml","enabled":true,"policy":{"max_late":"PT60S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":10}',0,'2027-01-04 11:04:00.000000',NULL,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/models','off','models__off','{"repo":"acme/models","workflow":"off","triggers":[{"cron":"0 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"off.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":11}',0,'2027-01-04 11:00:00.000000',NULL,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/models','held','models__held','{"repo":"acme/models","workflow":"held","triggers":[{"cron":"*/5 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"held.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":12}',0,'2027-01-04 10:15:00.000000',NULL,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/models','stopped','models__stopped','{"repo":"acme/models","workflow":"stopped","triggers":[{"cron":"8 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"stopped.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":13}',0,'2027-01-04 11:08:00.000000',NULL,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/other','unclear','other__unclear','{"repo":"acme/other","workflow":"unclear","triggers":[{"cron":"10 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"unclear.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":2}',0,'2027-01-04 11:10:00.000000',NULL,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/other','idle','other__idle','{"repo":"acme/other","workflow":"idle","triggers":[{"cron":"*/5 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"idle.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":3}',0,'2027-01-04 10:15:00.000000',NULL,NULL,NULL);
INSERT INTO "fsc_schedules" VALUES('acme/third','waits','third__waits','{"repo":"acme/third","workflow":"waits","triggers":[{"cron":"10 * * * *","timezone":"UTC","after":null,"ref":null,"inputs":{},"dbt":null}],"file":"waits.yml","enabled":true,"policy":{"max_late":"PT43200S","overlap":"allow","retries":0,"timeout":null,"alert_after":1,"owner":null},"line":2}',0,'2027-01-04 11:10:00.000000',NULL,NULL,NULL);
CREATE TABLE fsc_slots (
	id INTEGER NOT NULL, 
	revision BIGINT NOT NULL, 
	repo TEXT NOT NULL, 
	workflow TEXT NOT NULL, 
	due_at DATETIME NOT NULL, 
	cause TEXT NOT NULL, 
	asked_by TEXT, 
	request TEXT NOT NULL, 
	state TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	missed BOOLEAN NOT NULL, 
	not_before DATETIME, 
	first_sent_at DATETIME, 
	sent_at DATETIME, 
	http_status INTEGER, 
	unclear_replies INTEGER NOT NULL, 
	run_id BIGINT, 
	run_url TEXT, 
	attempt INTEGER NOT NULL, 
	retries_used INTEGER NOT NULL, 
	started_at DATETIME, 
	ended_at DATETIME, 
	unseen_since DATETIME, 
	conclusion TEXT, 
	cancelled_by TEXT, 
	rival_url TEXT, 
	diagnosis TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "fsc_slots" VALUES(1,26,'acme/models','good','2027-01-04 10:00:00.000000','schedule',NULL,'{"file":"good.yml"}','succeeded','',0,NULL,'2027-01-04 10:00:00.000000','2027-01-04 10:00:00.000000',200,0,179905674000,'http://127.0.0.1/acme/models/actions/runs/179905674000',1,0,'2027-01-04 10:00:00.000000','2027-01-04 10:00:02.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(2,32,'acme/models','red','2027-01-04 10:00:00.000000','schedule',NULL,'{"file":"red.yml"}','failed','The run failed.',0,NULL,'2027-01-04 10:00:00.000000','2027-01-04 10:00:00.000000',200,0,179905674001,'http://127.0.0.1/acme/models/actions/runs/179905674001',1,0,'2027-01-04 10:00:00.000000','2027-01-04 10:00:40.000000',NULL,'failure',NULL,NULL,'{"job":"dbt","step":"Run dbt","error":"Division by zero","failed":["silver__blocks"]}');
INSERT INTO "fsc_slots" VALUES(3,23,'acme/models','long','2027-01-04 10:00:00.000000','schedule',NULL,'{"file":"long.yml"}','running','',0,NULL,'2027-01-04 10:00:00.000000','2027-01-04 10:00:00.000000',200,0,179905674002,'http://127.0.0.1/acme/models/actions/runs/179905674002',1,0,'2027-01-04 10:00:00.000000',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(4,129,'acme/models','skips','2027-01-04 10:00:00.000000','schedule',NULL,'{"file":"skips.yml"}','running','',0,NULL,'2027-01-04 10:00:00.000000','2027-01-04 10:00:00.000000',200,0,179905674003,'http://127.0.0.1/acme/models/actions/runs/179905674003',1,0,'2027-01-04 10:00:00.000000',NULL,NULL,NULL,'on-call',NULL,NULL);
INSERT INTO "fsc_slots" VALUES(5,67,'acme/models','replaces','2027-01-04 10:00:00.000000','schedule',NULL,'{"file":"replaces.yml"}','superseded','Cancelled for a newer slot, because overlap is replace.',0,'2027-01-04 10:09:05.000000','2027-01-04 10:00:00.000000','2027-01-04 10:00:00.000000',200,0,179905674004,'http://127.0.0.1/acme/models/actions/runs/179905674004',1,0,'2027-01-04 10:00:00.000000','2027-01-04 10:07:35.000000',NULL,'cancelled','a newer slot',NULL,NULL);
INSERT INTO "fsc_slots" VALUES(6,20,'acme/models','off','2027-01-04 10:00:00.000000','schedule',NULL,'{"file":"off.yml"}','refused','GitHub answered 422: Cannot trigger a ''workflow_dispatch'' on a disabled workflow. Enable the workflow on GitHub, or set enabled to false in its row.',0,NULL,'2027-01-04 10:00:00.000000','2027-01-04 10:00:00.000000',422,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(7,7,'acme/models','held','2027-01-04 10:00:00.000000','schedule',NULL,'{"file":"held.yml"}','paused','Paused by tester at 2027-01-04 09:59:00 UTC: do not resume',0,NULL,NULL,NULL,NULL,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(8,8,'acme/other','idle','2027-01-04 10:00:00.000000','schedule',NULL,'{"file":"idle.yml"}','paused','Paused by tester at 2027-01-04 09:59:00 UTC until 2027-01-04 10:30:00 UTC.',0,NULL,NULL,NULL,NULL,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(9,30,'acme/models','next','2027-01-04 10:00:10.000001','after','acme/models/good','{"file":"next.yml"}','succeeded','',0,NULL,'2027-01-04 10:00:15.000000','2027-01-04 10:00:15.000000',200,0,179905674005,'http://127.0.0.1/acme/models/actions/runs/179905674005',1,0,'2027-01-04 10:00:15.000000','2027-01-04 10:00:17.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(10,37,'acme/models','good','2027-01-04 10:01:00.000000','schedule',NULL,'{"file":"good.yml","inputs":{"mode":"full"}}','succeeded','',0,NULL,'2027-01-04 10:01:00.000000','2027-01-04 10:01:00.000000',200,0,179905674006,'http://127.0.0.1/acme/models/actions/runs/179905674006',1,0,'2027-01-04 10:01:00.000000','2027-01-04 10:01:02.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(11,41,'acme/models','next','2027-01-04 10:01:10.000001','after','acme/models/good','{"file":"next.yml"}','succeeded','',0,NULL,'2027-01-04 10:01:15.000000','2027-01-04 10:01:15.000000',200,0,179905674007,'http://127.0.0.1/acme/models/actions/runs/179905674007',1,0,'2027-01-04 10:01:15.000000','2027-01-04 10:01:17.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(12,46,'acme/models','good','2027-01-04 10:02:00.000000','schedule',NULL,'{"file":"good.yml"}','succeeded','',0,NULL,'2027-01-04 10:02:00.000000','2027-01-04 10:02:00.000000',200,0,179905674008,'http://127.0.0.1/acme/models/actions/runs/179905674008',1,0,'2027-01-04 10:02:00.000000','2027-01-04 10:02:02.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(13,50,'acme/models','next','2027-01-04 10:02:10.000001','after','acme/models/good','{"file":"next.yml"}','succeeded','',0,NULL,'2027-01-04 10:02:15.000000','2027-01-04 10:02:15.000000',200,0,179905674009,'http://127.0.0.1/acme/models/actions/runs/179905674009',1,0,'2027-01-04 10:02:15.000000','2027-01-04 10:02:17.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(14,51,'acme/models','good','2027-01-04 10:04:00.000000','schedule',NULL,'{"file":"good.yml"}','superseded','The scheduler was down, and only the newest missed slot is run.',1,NULL,NULL,NULL,NULL,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(15,68,'acme/models','good','2027-01-04 10:06:00.000000','schedule',NULL,'{"file":"good.yml"}','succeeded','',1,NULL,'2027-01-04 10:07:35.000000','2027-01-04 10:07:35.000000',200,0,179905674010,'http://127.0.0.1/acme/models/actions/runs/179905674010',1,0,'2027-01-04 10:07:35.000000','2027-01-04 10:07:37.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(16,66,'acme/models','skips','2027-01-04 10:04:00.000000','schedule',NULL,'{"file":"skips.yml"}','overlapped','The run of 2027-01-04 10:00:00 UTC was still going, and overlap is skip.',1,NULL,NULL,NULL,NULL,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(17,59,'acme/models','late','2027-01-04 10:04:00.000000','schedule',NULL,'{"file":"late.yml"}','too_late','3m 35s late, and max_late is 1m. The scheduler was down.',1,NULL,NULL,NULL,NULL,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(18,126,'acme/models','replaces','2027-01-04 10:05:00.000000','schedule',NULL,'{"file":"replaces.yml"}','superseded','Cancelled for a newer slot, because overlap is replace.',1,'2027-01-04 10:11:30.000000','2027-01-04 10:07:45.000000','2027-01-04 10:07:45.000000',200,0,179905674011,'http://127.0.0.1/acme/models/actions/runs/179905674011',1,0,'2027-01-04 10:07:45.000000','2027-01-04 10:10:00.000000',NULL,'cancelled','a newer slot',NULL,NULL);
INSERT INTO "fsc_slots" VALUES(19,56,'acme/models','held','2027-01-04 10:05:00.000000','schedule',NULL,'{"file":"held.yml"}','paused','Paused by tester at 2027-01-04 09:59:00 UTC: do not resume',0,NULL,NULL,NULL,NULL,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(20,57,'acme/other','idle','2027-01-04 10:05:00.000000','schedule',NULL,'{"file":"idle.yml"}','paused','Paused by tester at 2027-01-04 09:59:00 UTC until 2027-01-04 10:30:00 UTC.',0,NULL,NULL,NULL,NULL,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(21,75,'acme/models','next','2027-01-04 10:07:40.000001','after','acme/models/good','{"file":"next.yml"}','succeeded','',0,NULL,'2027-01-04 10:07:45.000000','2027-01-04 10:07:45.000000',200,0,179905674012,'http://127.0.0.1/acme/models/actions/runs/179905674012',1,0,'2027-01-04 10:07:45.000000','2027-01-04 10:07:47.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(22,87,'acme/models','good','2027-01-04 10:08:00.000000','schedule',NULL,'{"file":"good.yml"}','succeeded','',0,NULL,'2027-01-04 10:08:00.000000','2027-01-04 10:08:00.000000',200,0,179905674013,'http://127.0.0.1/acme/models/actions/runs/179905674013',1,0,'2027-01-04 10:08:00.000000','2027-01-04 10:08:02.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(23,86,'acme/models','skips','2027-01-04 10:08:00.000000','schedule',NULL,'{"file":"skips.yml"}','overlapped','The run of 2027-01-04 10:00:00 UTC was still going, and overlap is skip.',0,NULL,NULL,NULL,NULL,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(24,121,'acme/models','stopped','2027-01-04 10:08:00.000000','schedule',NULL,'{"file":"stopped.yml"}','cancelled','Cancelled by on-call.',0,'2027-01-04 10:11:26.000000','2027-01-04 10:08:00.000000','2027-01-04 10:08:00.000000',200,0,179905674014,'http://127.0.0.1/acme/models/actions/runs/179905674014',1,0,'2027-01-04 10:08:00.000000','2027-01-04 10:09:56.000000',NULL,'cancelled','on-call',NULL,NULL);
INSERT INTO "fsc_slots" VALUES(25,91,'acme/models','next','2027-01-04 10:08:10.000001','after','acme/models/good','{"file":"next.yml"}','succeeded','',0,NULL,'2027-01-04 10:08:15.000000','2027-01-04 10:08:15.000000',200,0,179905674015,'http://127.0.0.1/acme/models/actions/runs/179905674015',1,0,'2027-01-04 10:08:15.000000','2027-01-04 10:08:17.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(26,104,'acme/models','again','2027-01-04 10:09:00.000000','schedule',NULL,'{"file":"again.yml"}','retrying','The run failed. Retry 1 of 1 follows.',0,'2027-01-04 10:10:10.000000','2027-01-04 10:09:00.000000','2027-01-04 10:09:00.000000',200,0,179905674016,'http://127.0.0.1/acme/models/actions/runs/179905674016',1,0,'2027-01-04 10:09:00.000000','2027-01-04 10:09:40.000000',NULL,'failure',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(27,99,'acme/models','good','2027-01-04 10:09:00.000001','manual','on-call','{"file":"good.yml"}','succeeded','',0,NULL,'2027-01-04 10:09:05.000000','2027-01-04 10:09:05.000000',200,0,179905674017,'http://127.0.0.1/acme/models/actions/runs/179905674017',1,0,'2027-01-04 10:09:05.000000','2027-01-04 10:09:07.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(28,103,'acme/models','next','2027-01-04 10:09:10.000001','after','acme/models/good','{"file":"next.yml"}','succeeded','',0,NULL,'2027-01-04 10:09:15.000000','2027-01-04 10:09:15.000000',200,0,179905674018,'http://127.0.0.1/acme/models/actions/runs/179905674018',1,0,'2027-01-04 10:09:15.000000','2027-01-04 10:09:17.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(29,127,'acme/models','good','2027-01-04 10:10:00.000000','schedule',NULL,'{"file":"good.yml"}','succeeded','',0,NULL,'2027-01-04 10:10:00.000000','2027-01-04 10:10:00.000000',200,0,179905674019,'http://127.0.0.1/acme/models/actions/runs/179905674019',1,0,'2027-01-04 10:10:00.000000','2027-01-04 10:10:02.000000',NULL,'success',NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(30,114,'acme/models','replaces','2027-01-04 10:10:00.000000','schedule',NULL,'{"file":"replaces.yml"}','waiting','Cancelling the run of 2027-01-04 10:05:00 UTC, to replace it.',0,NULL,NULL,NULL,NULL,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(31,109,'acme/models','held','2027-01-04 10:10:00.000000','schedule',NULL,'{"file":"held.yml"}','paused','Paused by tester at 2027-01-04 09:59:00 UTC: do not resume',0,NULL,NULL,NULL,NULL,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(32,119,'acme/other','unclear','2027-01-04 10:10:00.000000','schedule',NULL,'{"file":"unclear.yml"}','unclear','GitHub answered 500: Failed to run workflow dispatch. Looking for its run before sending again.',0,NULL,'2027-01-04 10:10:00.000000','2027-01-04 10:10:00.000000',500,1,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(33,111,'acme/other','idle','2027-01-04 10:10:00.000000','schedule',NULL,'{"file":"idle.yml"}','paused','Paused by tester at 2027-01-04 09:59:00 UTC until 2027-01-04 10:30:00 UTC.',0,NULL,NULL,NULL,NULL,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(34,125,'acme/third','waits','2027-01-04 10:10:00.000000','schedule',NULL,'{"file":"waits.yml"}','waiting','GitHub answered 503: No server is currently available to service your request.',0,'2027-01-04 10:10:04.000000','2027-01-04 10:10:02.000000',NULL,503,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsc_slots" VALUES(35,128,'acme/models','next','2027-01-04 10:10:02.000001','after','acme/models/good','{"file":"next.yml"}','waiting','',0,NULL,NULL,NULL,NULL,0,NULL,NULL,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE fsc_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT fsc_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "fsc_version" VALUES('0001');
CREATE UNIQUE INDEX fsc_schedules_name ON fsc_schedules (name);
CREATE INDEX fsc_schedules_next ON fsc_schedules (next_due_at);
CREATE INDEX fsc_slots_due ON fsc_slots (due_at);
CREATE UNIQUE INDEX fsc_slots_key ON fsc_slots (repo, workflow, due_at);
CREATE UNIQUE INDEX fsc_slots_revision ON fsc_slots (revision);
CREATE INDEX fsc_slots_run ON fsc_slots (run_id);
CREATE INDEX fsc_slots_state ON fsc_slots (state);
CREATE INDEX fsc_incidents_closed ON fsc_incidents (closed_at);
CREATE INDEX fsc_incidents_subject ON fsc_incidents (subject, closed_at);
COMMIT;
